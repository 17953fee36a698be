"""How one output differs between two versions."""

from __future__ import annotations

import base64
import io
import json
import numbers
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from oryxnb.basics import is_frame, library_of
from oryxnb.fingerprint.secrets import HIDDEN, is_secret, scrub
from oryxnb.workflow.frames import exact_frame

_MOST_PARTS = 20
_MOST_ROWS = 20  # up to here a table's own values say more than its statistics
_MOST_NUMBERS = 100
_ABSENT = "(absent)"
_PLAIN = (str, bytes, bytearray, int, float, complex, type(None))


def picture_of(value: Any) -> bytes | None:
    """As a PNG: a figure, axes or a seaborn grid, an image, or an Altair chart if it can be converted."""
    png = io.BytesIO()
    if isinstance(value, type) or library_of(value) == "pandas":  # a column may be called `figure`
        return None
    if hasattr(figure := getattr(value, "figure", value), "savefig"):
        figure.savefig(png, format="png", bbox_inches="tight")
    elif library_of(value) == "altair" and hasattr(value, "save") and find_spec("vl_convert"):
        value.save(png, format="png")
    elif hasattr(type(value), "_repr_png_") and isinstance(own := value._repr_png_(), bytes):
        return own
    return png.getvalue() or None


class Change:
    """`same` if the stored bytes are, or the pictures. Otherwise, whichever of the rest suit the values."""

    def __init__(self, name: str, old: Any, new: Any, same: bool = False) -> None:
        self.name, self.same = name, same
        self.is_nothing = old is None and new is None
        self.rows: tuple[int, int] | None = None
        self.added: list[str] = []
        self.removed: list[str] = []
        self.notes: list[str] = []
        self.statistics: list[tuple[str, str, Any, Any]] = []  # column, statistic or row, before, after
        self.pictures: tuple[bytes, bytes] | None = None
        self.text = ""
        if same:
            self.rows = (len(old), len(new)) if is_frame(old) and is_frame(new) else None
        elif not self._compare_whole(old, new) and not self._compare_numbers(old, new):
            old, new = _as_data(old), _as_data(new)
            self.text = _patch(old, new)
            self._compare_parts(old, new)
        if not self.same and not self._shows():
            self.notes.append("it is stored differently, so it changed in a part that can't be shown here")

    def _shows(self) -> bool:
        found = [self.pictures, self.text, self.notes, self.statistics, self.added, self.removed]
        return any(found) or len(set(self.rows or ())) > 1

    def _compare_whole(self, old: Any, new: Any) -> bool:
        """False unless they are tables, arrays or pictures."""
        old, new = _as_frame(old), _as_frame(new)
        if is_frame(old) and is_frame(new):
            self._compare_frames(old, new)
        elif all(library_of(each) == "xarray" and hasattr(type(each), "variable") for each in (old, new)):
            self._note("the name", old.name, new.name)
            self._note("the dimensions", old.dims, new.dims)
            self._compare_parts(_labelled(old), _labelled(new))
        elif _are_both("pandas", "to_frame", old, new):
            self._note("the name", old.name, new.name)
            self._compare_frames(old.to_frame("values"), new.to_frame("values"))
        elif _are_both("numpy", "ravel", old, new) and not any(map(_is_odd_array, (old, new))):
            self._compare_arrays(old, new)
        elif (before := picture_of(old)) and (after := picture_of(new)):
            self.same, self.pictures = before == after, None if before == after else (before, after)
        else:
            return False
        return True

    def _compare_numbers(self, old: Any, new: Any) -> bool:
        """False unless they are dicts of numbers, such as a model's scores."""
        then, now = _numbers_in(old), _numbers_in(new)
        if not then or not now:
            return False
        self.statistics += [(path, "", *pair) for path, pair in _differing(then, now)]
        return bool(self.statistics)

    def _compare_parts(self, old: Any, new: Any) -> None:
        """A value's text leaves out most of a long array, and all that a model has learned."""
        for count, (path, part) in enumerate(_changed_parts(old, new, plain_too=not self.text)):
            if count == _MOST_PARTS:
                self.notes.append("more parts changed")
                break
            self.notes += [f"in {path or 'it'}, {line}" for line in part._outline()]
            for column, *figures in part.statistics:
                label = path if column == "values" else f"{path}[{column!r}]"
                self.statistics.append((label, *figures))  # type: ignore[arg-type]

    def _note(self, what: str, old: Any, new: Any) -> None:
        if old != new:
            self.notes.append(f"{what} changed from {old!r} to {new!r}")

    def _compare_arrays(self, old: Any, new: Any) -> None:
        import pandas as pd

        self._note("the shape", old.shape, new.shape)
        # pandas takes neither a matrix nor another machine's byte order.
        flat = (getattr(each, "A", each).ravel() for each in (old, new))
        before, after = (
            pd.Series(each if each.dtype.isnative else each.astype(each.dtype.newbyteorder("=")))
            for each in flat
        )
        if old.shape != new.shape or not before.equals(after):
            self._compare_columns("values", before, after, paired=len(after) * (old.shape == new.shape))

    def _compare_frames(self, old: Any, new: Any) -> None:
        self.rows = (len(old), len(new))
        paired, labels = len(new) * (len(old) == len(new)), _row_labels(old, new)
        cells = _columns_of(old), _columns_of(new)  # before pairing moves the rows
        if not (_only_counts(old.index) and _only_counts(new.index)):
            self._compare_indexes(old.index, new.index)
            old, new, paired = _paired_by_label(old, new)
        self._note("the index's name", list(old.index.names), list(new.index.names))
        before, after = cells if labels else (_columns_of(old), _columns_of(new))
        self.added = [label for label in after if label not in before]
        self.removed = [label for label in before if label not in after]
        if list(before) != list(after) and before.keys() == after.keys():
            self.notes.append("the columns are in another order")
        if labels and labels[0] != labels[1] and {*labels[0]} == {*labels[1]} and _only_counts(new.index):
            self.notes.append("the rows are in another order")
        for label in filter(before.__contains__, after):
            if labels:
                self._compare_cells(label, before[label], after[label], labels)
            elif not before[label].equals(after[label]):
                self._compare_columns(label, before[label], after[label], paired)

    def _compare_cells(self, label: str, old: Any, new: Any, rows: tuple[list[str], list[str]]) -> None:
        if str(old.dtype) != str(new.dtype):
            self.statistics.append((label, "type", str(old.dtype), str(new.dtype)))
        then, now = (
            dict(zip(*each, strict=True)) for each in zip(rows, (old.tolist(), new.tolist()), strict=True)
        )
        self.statistics += [
            (label, f"in row {scrub(row)}", *pair) for row, pair in _differing(then, now, label)
        ]

    def _compare_indexes(self, old: Any, new: Any) -> None:
        self._note("the index's type", str(old.dtype), str(new.dtype))
        if old.equals(new):
            return
        if old.nlevels != new.nlevels:
            self._note("the number of the index's levels", old.nlevels, new.nlevels)
            return
        labels = {"gained": new[~new.isin(old)].unique(), "lost": old[~old.isin(new)].unique()}
        if moves := [
            f"{verb} the label{'s' * (len(each) > 1)} {_some(each)}"
            for verb, each in labels.items()
            if len(each)
        ]:
            self.notes.append(f"the index changed: it {', and '.join(moves)}")
        elif old.is_unique and new.is_unique:
            self.notes.append("the rows are in another order")
        else:
            self.notes.append("the index changed")

    def _compare_columns(self, label: str, old: Any, new: Any, paired: int) -> None:
        """The first `paired` values of each stand for the same rows."""
        then, now = _statistics(old), _statistics(new)
        changed = [
            (label, name, *_told_apart(then.get(name), value))
            for name, value in now.items()
            if repr(then.get(name)) != repr(value)
        ]
        if paired and (count := _count_different(old.iloc[:paired], new.iloc[:paired])):
            which = " with a label in both" * (paired < max(len(old), len(new)))
            changed.append((label, "differing", "", f"{count:,} of {paired:,}{which}"))
        self.statistics += changed

    def _outline(self) -> list[str]:
        lines = [f"rows: {self.rows[0]:,} -> {self.rows[1]:,}"] if self.rows else []
        lines += [*self.notes, self.text, "the picture changed" * bool(self.pictures)]
        for word, names in (("added", self.added), ("removed", self.removed)):
            lines += [f"columns {word}: {', '.join(names)}"] * bool(names)
        return list(filter(None, lines))

    def __str__(self) -> str:
        if self.same:
            return "the same output"
        lines = self._outline()
        for column, name, old, new in self.statistics:
            where = f"{column} {name}" if name else column
            lines.append(f"{where}: {'' if old == '' else _brief(old) + ' -> '}{_brief(new)}")
        return "\n".join(lines)


def _numbers_in(value: Any) -> dict[str, Any]:
    """By path, such as `test.auc`. Empty unless it is a small dict of nothing but numbers and such dicts."""
    found, to_do = {}, [("", value)] if isinstance(value, Mapping) else []
    for path, item in to_do:
        if isinstance(item, Mapping) and item and len(to_do) + len(item) <= _MOST_NUMBERS:
            to_do += [(f"{path}.{key}" if path else str(key), each) for key, each in item.items()]
        elif isinstance(item, numbers.Real) and scrub(path) not in found:
            found[scrub(path)] = item
        else:
            return {}
    return found


def _row_labels(old: Any, new: Any) -> tuple[list[str], list[str]] | None:
    """For two small tables of plain cells: the index, a first column of names, or else the position."""
    if max(len(old), len(new)) > _MOST_ROWS:
        return None
    for frame in (old, new):
        objects = (cell for _, column in frame.items() if column.dtype == object for cell in column)
        if not all(isinstance(cell, _PLAIN) for cell in objects):
            return None
    choices = [(old.index, new.index)]
    if _only_counts(old.index) and _only_counts(new.index) and min(old.shape[1], new.shape[1]) > 1:
        before, after = _columns_of(old), _columns_of(new)
        names = [name for name in after if name in before and after[name].dtype.kind == "O"]
        choices[:0] = [(before[name], after[name]) for name in names[:1] if not is_secret(name, "")]
    for choice in choices:
        then, now = ([repr(each) if isinstance(each, str) else str(each) for each in side] for side in choice)
        if len({*then}) == len(then) and len({*now}) == len(now):
            return then, now
    return None


def _differing(
    then: dict[str, Any], now: dict[str, Any], column: str = ""
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Each key whose value differs, with the two values as they can be shown."""
    for key in now | then:
        old, new = (_unwrapped(each.get(key, _ABSENT)) for each in (then, now))
        are_equal = isinstance(old, int | float) and isinstance(new, int | float) and old == new
        if not are_equal and repr(old) != repr(new):
            is_hidden = any(is_secret(name, each) for name in (column, key) for each in (old, new))
            yield key, (HIDDEN, HIDDEN) if is_hidden else _told_apart(*map(_quoted, (old, new)))


def _quoted(cell: Any) -> Any:
    if isinstance(cell, int | float) or cell is _ABSENT:
        return cell
    return scrub(repr(cell) if isinstance(cell, _PLAIN) else str(cell))


def _unwrapped(value: Any) -> Any:
    """0.5, and not np.float64(0.5)."""
    if library_of(value) != "numpy" or getattr(value, "ndim", None) != 0 or value.dtype.kind not in "biufU":
        return value
    return float(str(value)) if value.dtype.kind == "f" else value.item()  # a float32 gains no digits


def _changed_parts(old: Any, new: Any, plain_too: bool) -> Iterator[tuple[str, Change]]:
    """Each table, array and picture inside that differs, by its path. Also other values, if `plain_too`."""
    to_do, seen = [("", old, new)], dict[tuple[int, int], Any]()
    while to_do:
        path, old, new = to_do.pop()
        are_plain = isinstance(old, _PLAIN) or isinstance(new, _PLAIN)
        if (id(old), id(new)) in seen or (are_plain and (not plain_too or repr(old) == repr(new))):
            continue
        seen[id(old), id(new)] = old, new  # held, or their ids could be used again
        part = Change(path, None, None, same=True)
        if are_plain or not part._compare_whole(old, new):
            before, after = _parts_of(_as_data(old)), _parts_of(_as_data(new))
            if before or after:
                to_do += [(path + key, before[key], after[key]) for key in reversed(after) if key in before]
                if plain_too and before.keys() != after.keys():
                    part.notes.append("parts were added or removed")
            elif plain_too and (texts := (_text(old), _text(new)))[0] != texts[1]:
                is_fit = max(map(len, texts)) < 60 and not any(is_secret(path, each) for each in (old, new))
                part.notes.append(scrub(" became ".join(texts)) if is_fit else "the value changed")
        if part._shows():
            yield path.removeprefix("."), part


class _Named(dict[str, Any]):
    """Parts, each by its path already."""


def _labelled(array: Any) -> _Named:
    """An xarray's."""
    coordinates = {f".coords[{name!r}]": each.to_numpy() for name, each in array.coords.items()}
    return _Named({".values": array.to_numpy(), **coordinates, ".attrs": array.attrs})


def _as_frame(value: Any) -> Any:
    if library_of(value) in ("polars", "pyarrow") and hasattr(type(value), "__arrow_c_stream__"):
        import pyarrow as pa

        with suppress(pa.ArrowException):  # a type that pandas lacks
            return exact_frame(value)
    return value


def _as_data(value: Any) -> Any:
    """A chart's own text says next to nothing."""
    if library_of(value) in ("altair", "plotly") and hasattr(value, "to_json"):
        return json.loads(value.to_json(), object_hook=_decoded)
    return value


def _decoded(fields: dict[str, Any]) -> Any:
    """Plotly spells an array in base64."""
    if not {"dtype", "bdata"} <= fields.keys() <= {"dtype", "bdata", "shape"}:
        return fields
    import numpy as np

    array = np.frombuffer(base64.b64decode(fields["bdata"]), fields["dtype"])
    return array.reshape([int(size) for size in str(fields.get("shape", -1)).split(",")])


def _only_counts(index: Any) -> bool:
    """0, 1, 2 and so on, which says no more than the number of rows does."""
    import pandas as pd

    return index.dtype.kind == "i" and index.name is None and index.equals(pd.RangeIndex(len(index)))


def _paired_by_label(old: Any, new: Any) -> tuple[Any, Any, int]:
    """The frames with the labels that both have at the top, in one order, and how many those are."""
    import numpy as np

    before, after = old.index, new.index
    if before.equals(after):
        return old, new, len(new)
    if before.nlevels != after.nlevels or not (before.is_unique and after.is_unique):
        return old, new, 0
    if before.nlevels == 1 and (before.dtype != after.dtype or before.dtype.name.startswith("interval")):
        before, after = before.astype(object), after.astype(object)  # pandas would match 1.5 to (1, 2]
    places = before.get_indexer(after)
    shared, lost = places[places >= 0], np.setdiff1d(np.arange(len(old)), places)
    return old.iloc[np.r_[shared, lost]], new.iloc[np.argsort(places < 0, kind="stable")], len(shared)


def _some(labels: Any) -> str:
    shown = ", ".join(repr(each) if isinstance(each, str) else str(each) for each in labels[:3])
    return scrub(shown) + f" and {len(labels) - 3:,} more" * (len(labels) > 3)


def _columns_of(frame: Any) -> dict[str, Any]:
    """By name. A second column called `n` is `n (2)`."""
    columns: dict[str, Any] = {}
    for label, column in frame.reset_index(drop=True).items():
        name, number = str(label), 1
        while name in columns:
            name = f"{label} ({(number := number + 1)})"
        columns[name] = column
    return columns


def _parts_of(value: Any) -> dict[str, Any]:
    """Items and attributes, each by how Python reaches it."""
    if isinstance(value, _Named):
        return dict(value)
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{at}]": item for at, item in enumerate(value)}
    if library_of(value) == "numpy" and hasattr(value, "ravel"):
        if value.dtype == object:
            return {f".flat[{at}]": item for at, item in enumerate(value.flat)}
        return {f"[{name!r}]": value[name] for name in value.dtype.names or ()}
    with suppress(TypeError):  # a class, or something that is pickled by other means
        if isinstance(state := value.__getstate__(), dict):
            return {f".{name}": item for name, item in state.items()}
    return {}


def _is_odd_array(array: Any) -> bool:
    """One with fields, with no dimension, or of objects such as the trees of a model."""
    holds_objects = array.dtype == object and not all(isinstance(item, _PLAIN) for item in array.flat)
    return bool(array.dtype.names or not array.ndim or holds_objects)


def _text(value: Any) -> str:
    return _without_addresses(str(value) if library_of(value) == "numpy" else repr(value))


def _without_addresses(text: str) -> str:
    """They differ each time that an object is loaded."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _told_apart(old: Any, new: Any) -> tuple[Any, Any]:
    """In full, where they would be rounded to the same figure."""
    return (repr(old), repr(new)) if _brief(old) == _brief(new) else (old, new)


def _are_both(library: str, method: str, *values: Any) -> bool:
    return all(library_of(value) == library and hasattr(value, method) for value in values)


def _patch(old: Any, new: Any) -> str:
    import difflib
    import pprint

    class Printer(pprint.PrettyPrinter):
        def format(self, value: Any, *rest: Any) -> Any:
            return super().format(_unwrapped(value), *rest)

    def lines(value: Any) -> list[str]:
        if not isinstance(value, str):
            value = _without_addresses(Printer(sort_dicts=False).pformat(value))
        return list(value.splitlines()[:2000])

    return "\n".join(list(difflib.unified_diff(lines(old), lines(new), lineterm=""))[2:200])


def _count_different(old: Any, new: Any) -> int:
    are_numbers = old.dtype.kind in "biufc" and new.dtype.kind in "biufc"
    are_comparable = are_numbers or (old.dtype == new.dtype and old.dtype.kind in "mM")
    differs = old != new if are_comparable else old.astype(str) != new.astype(str)
    return int((differs.fillna(True) & ~(old.isna() & new.isna())).sum())


def _brief(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _statistics(column: Any) -> dict[str, Any]:
    import numpy as np

    found: dict[str, Any] = {"type": str(column.dtype), "missing": int(column.isna().sum())}
    if column.dtype.kind in "iuf" and found["missing"] < len(column):
        cells = column.dropna() if found["missing"] else column
        values = around = cells.to_numpy(float)
        low, high = float(values.min()), float(values.max())
        if column.dtype.kind != "f" and max(-low, high) >= 2**53:  # floats can't tell long ids apart
            low, high = int(cells.min()), int(cells.max())
            around = (cells.astype(object) - low).to_numpy(float)
        with np.errstate(all="ignore"):  # infinities
            spread = float(around.std(ddof=1)) if len(values) > 1 else np.nan
            return found | {"mean": float(values.mean()), "std": spread, "min": low, "max": high}
    return found | {"distinct": (column.astype(str) if column.dtype == object else column).nunique()}
