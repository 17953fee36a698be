"""Records and frames: copying them, and turning one into the other."""

from __future__ import annotations

import copy
import dataclasses
import datetime
import decimal
import sys
import uuid
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from oryxnb.operators.errors import FlowError

if TYPE_CHECKING:
    import pandas as pd

Record = dict[Any, Any]
Context = dict[str, Any]

BATCH_SIZE = 10_000

_IMMUTABLE = frozenset(
    {str, int, float, bool, type(None), bytes, decimal.Decimal, uuid.UUID}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)


def isolate(value: Any) -> Any:
    """A copy that shares nothing changeable with `value`, except what can't be copied: a connection, say."""
    if type(value) is dict:
        for item in value.values():
            if type(item) not in _IMMUTABLE:
                break
        else:
            return value.copy()
    try:
        return _copied(value)
    except RecursionError:  # it contains itself
        return copy.deepcopy(value)


def _copied(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else _copied(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _IMMUTABLE else _copied(item) for item in value]
    if kind in _IMMUTABLE or isinstance(value, datetime.date):
        return value
    try:
        return _isolate_frame(value) if is_frame(value) else copy.deepcopy(value)
    except (TypeError, copy.Error):
        return value


def _isolate_frame(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        # pandas copies no list or dict that sits in a cell.
        if dtype == "object" and not _IMMUTABLE.issuperset(map(type, cells := frame.iloc[:, position])):
            frame.isetitem(position, cells.map(isolate))
    return frame


def is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(value, getattr(pandas, "DataFrame", ()))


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


def frame_records(frame: pd.DataFrame) -> Iterator[Record]:
    """A frame's rows as dicts of Python values, with None for every kind of missing value."""
    frame = flat_frame(frame)
    names = list(frame.columns)
    for start in range(0, len(frame), BATCH_SIZE):
        part = _isolate_frame(frame.iloc[start : start + BATCH_SIZE])
        columns = [cells.astype(object).where(cells.notna(), None).tolist() for _, cells in part.items()]
        for row in zip(*columns, strict=True) if names else [()] * len(part):
            yield dict(zip(names, row, strict=True))


def to_frame(records: list[Record]) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame(records)
    for name in frame.select_dtypes("float").columns:
        # pandas holds whole numbers with gaps as floats, which rounds long ids.
        values = [record.get(name) for record in records]
        if set(map(type, values)) == {int, type(None)}:
            frame[name] = pd.array(values)
    return frame


def python_value(value: Any) -> Any:
    """A NumPy value as its Python twin, and NaN, NaT and NA as None."""
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if kind in ("datetime64", "timedelta64"):
        import pandas as pd

        return python_value(pd.Index([value])[0])
    if type(value).__module__ == "numpy":
        value = value.tolist()
    return None if type(value) is float and value != value else value


def json_value(value: Any) -> Any:
    """A value in JSON's own types: dates as ISO text, decimals and ids as text, sets and tuples as lists."""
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
    return {str(key): json_value(item) for key, item in fields.items()}
