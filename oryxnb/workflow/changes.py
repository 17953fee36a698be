"""How one output differs between two versions."""

from __future__ import annotations

import io
import json
from importlib.util import find_spec
from typing import Any

from oryxnb.basics import is_frame


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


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
        self.rows: tuple[int, int] | None = None
        self.added: list[str] = []
        self.removed: list[str] = []
        self.notes: list[str] = []
        self.statistics: list[tuple[str, str, Any, Any]] = []  # column, statistic, before, after
        self.pictures: tuple[bytes, bytes] | None = None
        self.text = ""
        if is_frame(old) and is_frame(new):
            self._compare_frames(old, new)
        elif same:
            return
        elif _are_both("pandas", "to_frame", old, new):
            self._note("the name", old.name, new.name)
            self._compare_frames(old.to_frame("values"), new.to_frame("values"))
        elif (
            _are_both("numpy", "ravel", old, new)
            and old.ndim
            and new.ndim
            and not (old.dtype.names or new.dtype.names)
        ):
            self._compare_arrays(old, new)
        elif (before := picture_of(old)) and (after := picture_of(new)):
            self.same, self.pictures = before == after, None if before == after else (before, after)
        else:
            self.text = _patch(old, new)
        found = [self.pictures, self.text, self.notes, self.statistics, self.added, self.removed]
        if not self.same and not any(found) and len(set(self.rows or ())) < 2:
            self.notes.append("it is stored differently, but no difference shows here")

    def _note(self, what: str, old: Any, new: Any) -> None:
        if old != new:
            self.notes.append(f"{what} changed from {old!r} to {new!r}")

    def _compare_arrays(self, old: Any, new: Any) -> None:
        import pandas as pd

        self._note("the shape", old.shape, new.shape)
        before, after = (pd.Series(each.ravel()) for each in (old, new))
        if old.shape != new.shape or not before.equals(after):
            self._compare_columns("values", before, after, is_aligned=old.shape == new.shape)

    def _compare_frames(self, old: Any, new: Any) -> None:
        self.rows = (len(old), len(new))
        if len(old) == len(new) and not old.index.equals(new.index):
            if old.index.is_unique and new.index.is_unique and new.index.isin(old.index).all():
                self.notes.append("the rows are in another order")
                old = old.reindex(new.index)
            else:
                self.notes.append("the index changed")
        self._note("the index's name", list(old.index.names), list(new.index.names))
        before, after = (
            {str(label): column for label, column in frame.reset_index(drop=True).items()}
            for frame in (old, new)
        )
        self.added = [label for label in after if label not in before]
        self.removed = [label for label in before if label not in after]
        if list(before) != list(after) and before.keys() == after.keys():
            self.notes.append("the columns are in another order")
        for label in after:
            if label in before and not before[label].equals(after[label]):
                self._compare_columns(label, before[label], after[label], len(old) == len(new))

    def _compare_columns(self, label: str, old: Any, new: Any, is_aligned: bool) -> None:
        then, now = _statistics(old), _statistics(new)
        changed = [
            (label, name, then.get(name), value)
            for name, value in now.items()
            if repr(then.get(name)) != repr(value)
        ]
        if is_aligned and (count := _count_different(old, new)):
            changed.append((label, "differing", "", f"{count:,} of {len(new):,}"))
        self.statistics += changed

    def __str__(self) -> str:
        if self.same:
            return "the same output"
        lines = [f"rows: {self.rows[0]:,} -> {self.rows[1]:,}"] if self.rows else []
        lines += [*self.notes, self.text, "the picture changed" * bool(self.pictures)]
        for word, names in (("added", self.added), ("removed", self.removed)):
            lines += [f"columns {word}: {', '.join(names)}"] * bool(names)
        for column, name, old, new in self.statistics:
            lines.append(f"{column} {name}: {'' if old == '' else _brief(old) + ' -> '}{_brief(new)}")
        return "\n".join(filter(None, lines))


def _are_both(library: str, method: str, *values: Any) -> bool:
    return all(library_of(value) == library and hasattr(value, method) for value in values)


def _patch(old: Any, new: Any) -> str:
    import difflib
    import pprint

    def lines(value: Any) -> list[str]:
        if library_of(value) in ("altair", "plotly") and hasattr(value, "to_json"):
            value = json.loads(value.to_json())  # their own text says next to nothing
        return (value if isinstance(value, str) else pprint.pformat(value, sort_dicts=False)).splitlines()[
            :2000
        ]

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
        values = (column.dropna() if found["missing"] else column).to_numpy(float)
        with np.errstate(all="ignore"):  # infinities
            spread = values.std(ddof=1) if len(values) > 1 else np.nan
            figures = {"mean": values.mean(), "std": spread, "min": values.min(), "max": values.max()}
        return found | {name: float(figure) for name, figure in figures.items()}
    return found | {"distinct": (column.astype(str) if column.dtype == object else column).nunique()}
