"""A column that repeats itself may be compact: a dictionary array, where the schema has its values' type.

A dictionary of text has no repeats and no nulls. One of numbers or dates may have both.
"""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc


def in_form(batch: pa.RecordBatch, form: pa.Schema) -> pa.RecordBatch:
    """The batch with each column compact or not, as `form` has it."""
    if batch.schema == form:
        return batch
    return pa.record_batch(list(map(_as_type, batch.columns, form.types)), schema=form)


def full_size(column: pa.Array, kind: pa.DataType) -> int:
    """The bytes that the column takes when it is not compact."""
    if column.type == kind:
        return int(column.nbytes)
    if kind != pa.string():
        return int(len(column) * kind.byte_width)
    lengths = pc.take(pc.binary_length(column.dictionary), column.indices, boundscheck=False)
    return int(column.indices.nbytes + (pc.sum(lengths).as_py() or 0))


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if pa.types.is_dictionary(kind):
        return column.dictionary_encode()
    return pc.take(column.dictionary, column.indices, boundscheck=False)
