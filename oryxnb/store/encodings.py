"""How each column is encoded in the store's Parquet files: tasks' frames, and datasets."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from oryxnb.tables.cells import is_repetitive

_SAMPLE_CELLS, _SAMPLE_BYTES = 4_000, 32 << 10
_WORTH_COMPRESSING = 0.75  # of the size


def encodings_for(sample: pa.Table, text_codec: str, number_codec: str) -> dict[str, Any]:
    """Options for pyarrow's writer, for a file whose rows are like these."""
    columns = dict(zip(sample.column_names, sample.columns, strict=True))
    numbers = [name for name, each in columns.items() if pa.types.is_primitive(each.type)]
    others = {name: each for name, each in columns.items() if not pa.types.is_primitive(each.type)}
    codecs = {name: text_codec if _shrinks(each) else "none" for name, each in others.items()}
    is_flat = not any(
        map(pa.types.is_nested, sample.schema.types)
    )  # a nested column's parts go by other names
    return {
        "compression": codecs | dict.fromkeys(numbers, number_codec) if is_flat else text_codec,
        "use_dictionary": [
            name for name, each in others.items() if not _is_text(each) or is_repetitive(each)
        ],
        # Deltas are as small as a dictionary, and much quicker to write.
        "column_encoding": {
            name: "DELTA_BINARY_PACKED" for name in numbers if _packs(columns[name], number_codec)
        },
        "write_statistics": [name for name in numbers if pa.types.is_temporal(columns[name].type)],
        "write_batch_size": 1 << 14,
    }


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _packs(column: pa.ChunkedArray, codec: str) -> bool:
    """Whether these are whole numbers or times. Scattered times are packed only where size matters."""
    kind = column.type
    if pa.types.is_timestamp(kind) and codec == "none":
        steps = np.diff(column[:_SAMPLE_CELLS].drop_null().cast(pa.int64()).to_numpy().astype(float))
        return not len(steps) or bool(np.ptp(steps) < 2**32)
    return bool(pa.types.is_signed_integer(kind) or pa.types.is_date32(kind) or pa.types.is_timestamp(kind))


def _shrinks(column: pa.ChunkedArray) -> bool:
    """Text such as digests and random ids takes the longest to compress, and hardly shrinks."""
    values = (
        column.chunk(0).dictionary if column.num_chunks and pa.types.is_dictionary(column.type) else column
    )
    if not _is_text(values) or values.nbytes < _SAMPLE_BYTES:
        return True
    first = values[: 1 + len(values) * _SAMPLE_BYTES // values.nbytes]
    text = b"".join(first.drop_null().cast(pa.large_binary()).to_pylist())
    return bool(len(pa.compress(text, "snappy")) <= _WORTH_COMPRESSING * len(text))
