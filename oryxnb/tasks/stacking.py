"""Many tasks' outputs as one frame, with a column for each parameter."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from oryxnb.basics import is_frame, is_of
from oryxnb.errors import OryxError
from oryxnb.fingerprint.secrets import column_value
from oryxnb.fingerprint.values import digest_value

Stacker = Callable[[Any, dict[str, Any], Any], Any]


class _Piece(NamedTuple):
    rows: Any  # a frame, or one row as a dict
    tags: dict[str, Any]  # by the column that each goes in


def concat_iter(
    items: Iterable[tuple[Any, dict[str, Any], Any]],
    concat_fn: Stacker | None = None,
    keys: Iterable[str] | None = None,
    ignore_index: bool = True,
) -> Any:
    """Stack `(label, params, frames)` triples into one frame, with a column for each parameter."""
    return stack_outputs(((repr(each[0]), *each) for each in items), concat_fn, keys, ignore_index)


def stack_outputs(
    items: Iterable[tuple[str, Any, dict[str, Any], Any]],
    concat_fn: Stacker | None,
    keys: Iterable[str] | None,
    ignore_index: bool = True,
) -> Any:
    """Each triple comes after its task's name, for messages."""
    import pandas as pd

    pieces = []
    secrets: dict[str, str] = {}
    for task, label, params, data in items:
        tags = {} if concat_fn else {name: params[name] for name in params if keys is None or name in keys}
        tags = {
            name: column_value(name, value, secrets)
            for name, value in tags.items()
            if not _repeats(name, params)
        }
        for rows in _parts(task, label, params, data, concat_fn):
            whole = _with_index_as_columns(rows) if ignore_index and not isinstance(rows, dict) else rows
            pieces.append(_Piece(whole, {_column_for(*tag, whole, task): tag[1] for tag in tags.items()}))
    # A call to pandas costs more than a small frame does, so pieces that are alike are tagged together.
    alike = groupby(pieces, lambda piece: (isinstance(piece.rows, dict), [*piece.tags]))
    frames = [_stacked([*run], ignore_index) for _, run in alike]
    return (
        pd.concat(frames, ignore_index=ignore_index) if len(frames) > 1 else (frames or [pd.DataFrame()])[0]
    )


def _repeats(name: str, params: dict[str, Any]) -> bool:
    """Whether this is a "raw.path" that only says what "path" does."""
    plain = name.rpartition(".")[2]
    return plain != name and plain in params and digest_value(params[plain]) == digest_value(params[name])


def _parts(
    task: str, label: Any, params: dict[str, Any], data: Any, concat_fn: Stacker | None
) -> Iterator[Any]:
    import pandas as pd

    if not concat_fn:
        data = _in_pandas(data)
        data = {key: _in_pandas(each) for key, each in data.items()} if isinstance(data, dict) else data
        data = list(map(_in_pandas, data)) if isinstance(data, list) else data
    if not concat_fn and not isinstance(data, pd.DataFrame | pd.Series | dict | list):
        data = {"value": data}
    if not concat_fn and isinstance(data, dict) and data and not any(map(is_frame, data.values())):
        yield data
        return
    for part in data.values() if isinstance(data, dict) else data if isinstance(data, list) else [data]:
        if not concat_fn and isinstance(part, pd.Series):
            part = _as_frame(part)
        if not concat_fn and not is_frame(part):
            rows = "pd.DataFrame(...) of the dicts" if isinstance(part, dict) else "a Series"
            raise OryxError(
                f"{task} gave a value of type {type(part).__name__} in a {type(data).__name__}, where "
                f"only frames can be stacked. Return {rows} for a row each, or a tuple for one row. "
                "Of a task's several outputs, choose one with keys=."
            )
        yield _in_pandas(concat_fn(label, params, part)) if concat_fn else part


def _as_frame(series: Any) -> Any:
    """Its labels are data, unless they only count its rows."""
    import pandas as pd

    index = series.index
    if not isinstance(index, pd.RangeIndex):
        unnamed = [f"level_{at}" for at in range(index.nlevels)] if index.nlevels > 1 else ["index"]
        series = series.rename_axis([name or other for name, other in zip(index.names, unnamed, strict=True)])
    is_named = isinstance(series.name, str) and series.name not in series.index.names
    return series.to_frame(series.name if is_named else "value")


def _in_pandas(value: Any) -> Any:
    value = value.collect() if is_of(type(value), "polars", "LazyFrame") else value
    kind = type(value)
    is_a_table = is_of(kind, "polars", "DataFrame", "Series") or is_of(kind, "pyarrow", "Table")
    return value.to_pandas() if is_a_table else value


def _with_index_as_columns(frame: Any) -> Any:
    """Renumbering would drop an index's labels. Only whole numbers with no name just count the rows."""
    index, kept = frame.index, dict[int, Any]()
    for at, name in enumerate(index.names if is_frame(frame) else ()):
        labels = index.get_level_values(at)
        if name is None:
            if labels.dtype.kind in "iu" or not len(labels):
                continue
            name = f"level_{at}" if index.nlevels > 1 else "index"
        if name in frame and frame[name].to_numpy().tolist() == labels.to_numpy().tolist():
            continue
        while name in frame or name in kept.values():
            name = f"{name}_index"
        kept[at] = name
    if not kept:
        return frame
    return frame.set_axis(index.set_names([kept.get(at) for at in range(index.nlevels)])).reset_index([*kept])


def _column_for(name: str, value: Any, rows: Any, task: str) -> str:
    """The rows' own values are data, so a parameter that differs from them goes beside them."""
    if name not in (rows if isinstance(rows, dict) else rows.columns.tolist()):
        return name
    own = [rows[name]] if isinstance(rows, dict) else rows[name].astype(str).unique()
    if all(str(each) == str(value) for each in own):
        return name
    warnings.warn(
        f"{task} has a column {name!r} of its own, so the parameter is in '{name}_param'.", stacklevel=3
    )
    return f"{name}_param"


def _stacked(pieces: list[_Piece], ignore_index: bool) -> Any:
    import pandas as pd

    parts = [piece.rows for piece in pieces]
    if isinstance(parts[0], dict):
        names = dict.fromkeys(name for row in parts for name in row)
        columns = {name: _column([row.get(name, float("nan")) for row in parts]) for name in names}
        frame, lengths = pd.DataFrame(columns), [1] * len(parts)
    else:
        frame, lengths = pd.concat(parts, ignore_index=ignore_index), list(map(len, parts))
    for name in pieces[0].tags:
        frame[name] = _column([piece.tags[name] for piece in pieces]).repeat(lengths).set_axis(frame.index)
    return frame


def _column(values: list[Any]) -> Any:
    """Values that are not scalars, and whole numbers among Nones, stay the objects that they are."""
    import pandas as pd

    is_plain = all(map(pd.api.types.is_scalar, values)) and not {int, type(None)} <= set(map(type, values))
    return pd.Series(values, dtype=None if is_plain else object)
