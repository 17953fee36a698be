"""Records and frames: copying them, and turning one into the other."""

from __future__ import annotations

import copy
import dataclasses
import datetime
import decimal
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, compress, starmap
from typing import TYPE_CHECKING, Any

from oryxnb.basics import is_frame
from oryxnb.operators.errors import FlowError

if TYPE_CHECKING:
    import pandas as pd

Record = dict[Any, Any]
Context = dict[str, Any]

BATCH_SIZE = 10_000
# Python values are made from this much of a table at a time, so that they stay in the processor's cache.
_BATCH_ROWS = 4096
_BATCH_CELLS = 500_000

IMMUTABLE = frozenset(
    {str, int, float, bool, type(None), bytes, decimal.Decimal, uuid.UUID}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)
BUILT_IN = IMMUTABLE | {dict, list, tuple}


def isolate(value: Any) -> Any:
    """A copy that shares nothing changeable with `value`, except what can't be copied: a connection, say."""
    if type(value) is dict:
        for item in value.values():
            if type(item) not in IMMUTABLE:
                break
        else:
            return value.copy()
    try:
        return _copied(value)
    except RecursionError:  # it contains itself
        return copy.deepcopy(value)


def _copied(value: Any) -> Any:
    kind = type(value)
    if kind is dict or kind is list:
        twin = value.copy()
        for place, item in value.items() if kind is dict else enumerate(value):
            if type(item) not in IMMUTABLE:
                twin[place] = _copied(item)
        return twin
    if kind in IMMUTABLE or isinstance(value, datetime.date):
        return value
    try:
        return _isolate_frame(value) if is_frame(value) else copy.deepcopy(value)
    except (TypeError, copy.Error):
        return value


def _isolate_frame(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        # pandas copies no list or dict that sits in a cell.
        if dtype == "object" and not IMMUTABLE.issuperset(map(type, cells := frame.iloc[:, position])):
            frame.isetitem(position, cells.map(isolate))
    return frame


def count_rows(data: Any) -> int:
    return 1 if type(data) is dict or not is_frame(data) else len(data)


def as_record(data: Any) -> Record:
    """Anything with fields as a dict. A bare value becomes the field `value`."""
    if isinstance(data, Mapping):
        return dict(data)
    if hasattr(data, "model_dump"):
        return dict(data.model_dump())
    if hasattr(data, "_asdict"):
        return dict(data._asdict())
    if dataclasses.is_dataclass(data) and not isinstance(data, type):
        return dataclasses.asdict(data)
    return {"value": data}


def flat_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its named index levels as columns, each column with a name of its own."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise FlowError(f"The frame has two columns named {name!r}, and a record can hold one. Rename one.")
    return frame


def frame_columns(frame: pd.DataFrame) -> Iterator[tuple[int, dict[Any, list[Any]]]]:
    """Each batch of a frame's rows: how many, and columns of Python values with None for any gap."""
    frame = flat_frame(frame)
    size = batch_rows(len(frame.columns))
    for start in range(0, len(frame), size):
        part = frame.iloc[start : start + size]
        yield len(part), {name: _python_cells(cells) for name, cells in part.items()}


def _python_cells(cells: pd.Series[Any]) -> list[Any]:
    values = cells.astype(object).to_numpy(copy=True)
    values[cells.array.isna()] = None
    listed: list[Any] = values.tolist()
    if cells.dtype == "object" and not IMMUTABLE.issuperset(map(type, listed)):
        return list(map(isolate, listed))
    return listed


def batch_rows(fields: int) -> int:
    """How many rows to turn into Python values at a time."""
    return max(min(_BATCH_ROWS, _BATCH_CELLS // max(fields, 1)), 100)


def column_records(rows: int, columns: dict[Any, list[Any]]) -> list[Record]:
    # Filling copies of one dict, a column at a time, is quicker than `dict(zip(...))` for each row.
    blank = dict.fromkeys(columns)
    records = [blank.copy() for _ in range(rows)]
    for name, values in columns.items():
        for record, value in zip(records, values, strict=True):
            record[name] = value
    return records


def frame_records(frame: pd.DataFrame) -> Iterator[Record]:
    """A frame's rows as dicts of Python values, with None for every kind of missing value."""
    return chain.from_iterable(starmap(column_records, frame_columns(frame)))


def with_inferred_types(frame: pd.DataFrame) -> pd.DataFrame:
    """One odd value makes its whole column `object`, also after its row has gone."""
    frame = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if dtype == "object":
            with suppress(UnicodeError):  # pandas' own type for text can't hold half of a character
                cells = frame.iloc[:, position]
                frame.isetitem(position, _exact(cells.infer_objects(), cells.tolist()))
    return comparable(frame)


def comparable(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame itself, in which a gap among whole numbers now compares as None does."""
    from oryxnb.operators.whole_numbers import COMPARABLE, held_as

    return held_as(COMPARABLE, frame)


def to_frame(records: list[Record]) -> pd.DataFrame:
    import pandas as pd

    try:
        frame = pd.DataFrame(records)
    except UnicodeError:
        frame = with_inferred_types(pd.DataFrame(records, dtype=object))
    for name in frame.select_dtypes("float").columns:
        frame[name] = _exact(frame[name], [record.get(name) for record in records])
    return comparable(frame)


def _exact(column: pd.Series[Any], values: list[Any]) -> Any:
    """pandas holds whole numbers with gaps as floats, which rounds long ids."""
    import pandas as pd

    if column.dtype.kind != "f" or int not in map(type, values):
        return column
    if all(type(value) is int for value in compress(values, column.notna().tolist())):
        return pd.array([value if type(value) is int else None for value in values])
    return pd.Series(values, column.index, object) if column.abs().max() >= 2**53 else column


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that is whole numbers in one frame may be floats, or missing, in another."""
    import pandas as pd

    from oryxnb.operators.whole_numbers import PLAIN, held_as

    whole = pd.concat(frames, ignore_index=True)
    for name in whole.select_dtypes("float").columns:
        if pd.notna(largest := whole[name].abs().max()) and largest >= 2**53:
            parts = [_python_cells(each[name]) if name in each else [None] * len(each) for each in frames]
            whole[name] = _exact(whole[name], list(chain.from_iterable(parts)))
    return held_as(PLAIN, whole)


def python_value(value: Any) -> Any:
    """A NumPy value as its Python twin, and NaN, NaT and NA as None."""
    if type(value) in BUILT_IN:
        return None if type(value) is float and value != value else value
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if kind in ("datetime64", "timedelta64"):
        import pandas as pd

        return python_value(pd.Index([value])[0])
    if type(value).__module__ == "numpy":
        value = value.tolist()
        return python_value(value) if type(value) is float else value
    return value


def json_value(value: Any) -> Any:
    """A value in JSON's own types: dates as ISO text, decimals and ids as text, sets and tuples as lists."""
    if type(value) is dict:
        return {str(key): json_value(item) for key, item in value.items()}
    value = python_value(value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [json_value(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(json_value, value), key=repr)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (decimal.Decimal, uuid.UUID, datetime.timedelta)):
        return str(value)
    fields = as_record(value)
    if fields.get("value") is value:
        raise TypeError(f"{type(value).__name__} values have no JSON form")
    return json_value(fields)
