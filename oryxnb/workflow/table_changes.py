"""How two tables or arrays differ: in their cells if they are small, and else in their statistics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from oryxnb.basics import library_of
from oryxnb.fingerprint.secrets import HIDDEN, is_secret, scrub
from oryxnb.units import rounded

_MOST_ROWS = 20  # up to here a table's own values say more than its statistics
_ABSENT = "(absent)"
PLAIN = (str, bytes, bytearray, int, float, complex, type(None))


class TableChange:
    def __init__(self) -> None:
        self.rows: tuple[int, int] | None = None
        self.added: list[str] = []
        self.removed: list[str] = []
        self.notes: list[str] = []
        self.statistics: list[tuple[str, str, Any, Any]] = []  # column, statistic or row, before, after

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
            (label, f"in row {scrub(row)}", *pair) for row, pair in differing(then, now, label)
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


def _row_labels(old: Any, new: Any) -> tuple[list[str], list[str]] | None:
    """For two small tables of plain cells: the index, a first column of names, or else the position."""
    if max(len(old), len(new)) > _MOST_ROWS:
        return None
    for frame in (old, new):
        objects = (cell for _, column in frame.items() if column.dtype == object for cell in column)
        if not all(isinstance(cell, PLAIN) for cell in objects):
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


def _count_different(old: Any, new: Any) -> int:
    are_numbers = old.dtype.kind in "biufc" and new.dtype.kind in "biufc"
    are_comparable = are_numbers or (old.dtype == new.dtype and old.dtype.kind in "mM")
    differs = old != new if are_comparable else old.astype(str) != new.astype(str)
    return int((differs.fillna(True) & ~(old.isna() & new.isna())).sum())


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


def differing(
    then: dict[str, Any], now: dict[str, Any], column: str = ""
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Each key whose value differs, with the two values as they can be shown."""
    for key in now | then:
        old, new = (unwrapped(each.get(key, _ABSENT)) for each in (then, now))
        are_equal = isinstance(old, int | float) and isinstance(new, int | float) and old == new
        if not are_equal and repr(old) != repr(new):
            is_hidden = any(is_secret(name, each) for name in (column, key) for each in (old, new))
            yield key, (HIDDEN, HIDDEN) if is_hidden else _told_apart(*map(_quoted, (old, new)))


def _quoted(cell: Any) -> Any:
    if isinstance(cell, int | float) or cell is _ABSENT:
        return cell
    return scrub(repr(cell) if isinstance(cell, PLAIN) else str(cell))


def unwrapped(value: Any) -> Any:
    """0.5, and not np.float64(0.5)."""
    if library_of(value) != "numpy" or getattr(value, "ndim", None) != 0 or value.dtype.kind not in "biufU":
        return value
    return float(str(value)) if value.dtype.kind == "f" else value.item()  # a float32 gains no digits


def _told_apart(old: Any, new: Any) -> tuple[Any, Any]:
    """In full, where they would be rounded to the same figure."""
    return (repr(old), repr(new)) if brief(old) == brief(new) else (old, new)


def brief(value: Any) -> str:
    return rounded(value, 6) if isinstance(value, float) else str(value)
