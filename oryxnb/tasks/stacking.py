"""Many tasks' outputs as one frame, with a column for each parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from numbers import Integral
from typing import Any, NamedTuple

from oryxnb.basics import is_frame, is_frame_or_series, is_of, warn_user
from oryxnb.errors import OryxError
from oryxnb.fingerprint.secrets import column_value
from oryxnb.fingerprint.values import digest_value
from oryxnb.tasks.loading import SeveralOutputs

Stacker = Callable[[Any, dict[str, Any], Any], Any]
_EXACT_IN_A_FLOAT = 2**53
_YEARS = range(1800, 2201)
BY_KEYS = "Choose one with keys={output!r}."
_UNNAMED = object()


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
    how_to_choose: str = BY_KEYS,
) -> Any:
    """Each triple comes after its task's name, for messages. Empty `keys` ask for no added columns."""
    import pandas as pd

    parts, outputs, pieces = [], [], []
    secrets: dict[str, str] = {}
    for task, label, params, data in items:
        tags = {} if concat_fn else {name: params[name] for name in params if keys is None or name in keys}
        tags = {
            name: column_value(name, value, secrets)
            for name, value in tags.items()
            if not _repeats(name, params)
        }
        if isinstance(data, SeveralOutputs):
            data = _all_alike(task, data, how_to_choose)
        for output, rows in _parts(task, label, params, data, concat_fn):
            parts.append((task, tags, rows))
            outputs.append(output)
    # Decided for the whole stack: beside the labels 0, 2, 5, the labels 0, 1, 2 are data too.
    has_labels = any(isinstance(rows, pd.Series) and not _counts_rows(rows.index) for _, _, rows in parts)
    if ignore_index:
        _warn_of_dropped_labels([(task, rows.index) for task, _, rows in parts if is_frame(rows)])
    for task, tags, rows in parts:
        rows = _as_frame(rows, has_labels) if isinstance(rows, pd.Series) and not concat_fn else rows
        whole = _with_index_as_columns(rows) if ignore_index and not isinstance(rows, dict) else rows
        pieces.append(_Piece(whole, {_column_for(*tag, whole, task): tag[1] for tag in tags.items()}))
    if (keys is None or keys) and any(each is not _UNNAMED for each in outputs):
        _tag_with_outputs(pieces, outputs)
    # A call to pandas costs more than a small frame does, so pieces that are alike are tagged together.
    alike = groupby(pieces, lambda piece: (isinstance(piece.rows, dict), [*piece.tags]))
    frames = [_stacked([*run], ignore_index) for _, run in alike]
    return _joined(frames, ignore_index) if len(frames) > 1 else (frames or [pd.DataFrame()])[0]


def _all_alike(task: str, outputs: SeveralOutputs, how_to_choose: str) -> Any:
    """Several outputs are either all tables, or the cells of one row."""
    values = {name: _in_pandas(each) for name, each in outputs.items()}
    tables = [name for name in values if is_frame_or_series(values[name])]
    if tables and (others := [name for name in values if name not in tables]):
        raise OryxError(
            f"The outputs of {task} can't be stacked together: {tables[0]!r} is a table, and {others[0]!r} "
            f"is not. {how_to_choose.format(task=task.partition('(')[0], output=tables[0])}"
        )
    return SeveralOutputs(values) if tables else values


def _tag_with_outputs(pieces: list[_Piece], outputs: list[Any]) -> None:
    taken = {name for piece in pieces for name in (*piece.rows, *piece.tags)}
    column = "output"
    while column in taken:
        column += "_name"
    for piece, output in zip(pieces, outputs, strict=True):
        piece.tags[column] = None if output is _UNNAMED else output


def _repeats(name: str, params: dict[str, Any]) -> bool:
    """Whether this is a "raw.path" that only says what "path" does."""
    plain = name.rpartition(".")[2]
    return plain != name and plain in params and digest_value(params[plain]) == digest_value(params[name])


def _parts(
    task: str, label: Any, params: dict[str, Any], data: Any, concat_fn: Stacker | None
) -> Iterator[tuple[Any, Any]]:
    """Each after its key, if it is a table from a dict."""
    import pandas as pd

    if isinstance(data, SeveralOutputs):
        yield from data.items()
        return
    if not concat_fn:
        data = _in_pandas(data)
        data = {key: _in_pandas(each) for key, each in data.items()} if isinstance(data, dict) else data
        data = list(map(_in_pandas, data)) if isinstance(data, list) else data
    if not concat_fn and not isinstance(data, pd.DataFrame | pd.Series | dict | list):
        data = {"value": data}
    if not concat_fn and isinstance(data, dict) and data and not any(map(is_frame, data.values())):
        yield _UNNAMED, data
        return
    unnamed = data if isinstance(data, list) else [data]
    for name, part in data.items() if isinstance(data, dict) else [(_UNNAMED, each) for each in unnamed]:
        if not concat_fn and not isinstance(part, pd.DataFrame | pd.Series):
            rows = "pd.DataFrame(...) of the dicts" if isinstance(part, dict) else "a Series"
            raise OryxError(
                f"{task} gave a value of type {type(part).__name__} in a {type(data).__name__}, where "
                f"only frames can be stacked. Return {rows} for a row each, or a tuple for one row."
            )
        yield (_UNNAMED, _in_pandas(concat_fn(label, params, part))) if concat_fn else (name, part)


def _counts_rows(index: Any) -> bool:
    """pandas makes a RangeIndex of any evenly spaced whole numbers, such as years."""
    import pandas as pd

    return not len(index) or (isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index))))


def _warn_of_dropped_labels(indexes: list[tuple[str, Any]]) -> None:
    """Nothing tells a frame's labels from the row numbers that a filter leaves, so only the user can."""
    dropped = [
        (task, index)
        for task, index in indexes
        if len(index) and index.name is None and index.dtype.kind in "iu"
    ]
    if dropped and all(_looks_chosen(index) for _, index in dropped):
        task, index = dropped[0]
        warn_user(
            f"The stack drops the index of {task}, which starts at {index[0]} and has no name. To keep it, "
            "return frame.rename_axis('name'). If it only numbers the rows, "
            "return frame.reset_index(drop=True)."
        )


def _looks_chosen(index: Any) -> bool:
    if index.hasnans or (index.min() == 0 and index.max() == len(index) - 1):
        return False
    is_even = len(index) > 2 and (index[1:] - index[:-1]).nunique() == 1
    return is_even or (int(index.min()) in _YEARS and int(index.max()) in _YEARS)


def _as_frame(series: Any, has_labels: bool) -> Any:
    index = series.index
    if has_labels:
        unnamed = [f"level_{at}" for at in range(index.nlevels)] if index.nlevels > 1 else ["index"]
        series = series.rename_axis([name or other for name, other in zip(index.names, unnamed, strict=True)])
    is_named = isinstance(series.name, str) and series.name not in series.index.names
    return series.to_frame(series.name if is_named else "value")


def _in_pandas(value: Any) -> Any:
    value = value.collect() if is_of(type(value), "polars", "LazyFrame") else value
    kind = type(value)
    is_a_table = is_of(kind, "polars", "DataFrame", "Series") or is_of(kind, "pyarrow", "Table")
    if not is_a_table:
        return value
    exact = value.to_pandas(integer_object_nulls=True)
    if not is_frame(exact):
        return _floats_if_exact(exact)
    for at, (_, column) in enumerate(list(exact.items())):
        exact.isetitem(at, _floats_if_exact(column))
    return exact


def _floats_if_exact(column: Any) -> Any:
    """Whole numbers with gaps are floats, as is usual in pandas, unless that would round one."""
    import pandas as pd

    has_gaps = column.dtype == object and pd.api.types.infer_dtype(column) == "integer"
    return column.astype(float) if has_gaps and not any(map(_is_too_long, column)) else column


def _is_too_long(value: Any) -> bool:
    return isinstance(value, Integral) and abs(int(value)) > _EXACT_IN_A_FLOAT


def _joined(frames: list[Any], ignore_index: bool) -> Any:
    """Beside gaps, floats or the other sign's type, pandas makes floats of whole numbers, however long."""
    import pandas as pd

    joined = pd.concat(frames, ignore_index=ignore_index)
    large = {
        name
        for name, column in (joined.items() if is_frame(joined) else ())
        if column.dtype.kind == "f" and (column.abs() >= _EXACT_IN_A_FLOAT).any()
    }
    rounded = {
        name
        for frame in (frames if large else ())
        for name, column in frame.items()
        if name in large and column.dtype.kind != "f" and any(map(_is_too_long, column))
    }
    if not rounded:
        return joined
    exact = [frame.astype({name: object for name in rounded if name in frame}) for frame in frames]
    return pd.concat(exact, ignore_index=ignore_index)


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
    warn_user(f"{task} has a column {name!r} of its own, so the parameter is in '{name}_param'.")
    return f"{name}_param"


def _stacked(pieces: list[_Piece], ignore_index: bool) -> Any:
    import pandas as pd

    parts = [piece.rows for piece in pieces]
    if isinstance(parts[0], dict):
        names = dict.fromkeys(name for row in parts for name in row)
        columns = {name: _column([row.get(name, float("nan")) for row in parts]) for name in names}
        frame, lengths = pd.DataFrame(columns), [1] * len(parts)
    else:
        frame, lengths = _joined(parts, ignore_index), list(map(len, parts))
    for name in pieces[0].tags:
        frame[name] = _column([piece.tags[name] for piece in pieces]).repeat(lengths).set_axis(frame.index)
    return frame


def _column(values: list[Any]) -> Any:
    """Values that are not scalars, and whole numbers among Nones, stay the objects that they are."""
    import pandas as pd

    is_plain = all(map(pd.api.types.is_scalar, values)) and not {int, type(None)} <= set(map(type, values))
    column = pd.Series(values, dtype=None if is_plain else object)
    is_rounded = column.dtype.kind == "f" and any(map(_is_too_long, values))
    return pd.Series(values, dtype=object) if is_rounded else column
