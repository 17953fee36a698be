"""A frame of experiments as the rows and the chart to draw."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

from oryxnb.views import words

WIDTH, HEIGHT = 420, 96
_MARGIN = 8
_MOST_ROWS = 30
_MOST_POINTS = 200


class Point(NamedTuple):
    x: float
    y: float
    label: str
    is_current: bool


class Experiments:
    """The table is sorted by `column`. The chart has one of the numbers, from the oldest result on."""

    width, height = WIDTH, HEIGHT

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.parameters = [name for name in frame.attrs["parameters"] if frame[name].map(repr).nunique() > 1]
        self.metrics: list[str] = frame.attrs["metrics"]
        self.columns = [*self.parameters, "version", *self.metrics, "changed", "created", "by"]
        self.column, self.descending = "created", True
        self.charted = next(iter(self.metrics), None)
        self.count = len(frame)

    def sort(self, column: str) -> None:
        if column in self.columns:
            self.descending = not self.descending if column == self.column else column in self.metrics
            self.column = column
            self.charted = column if column in self.metrics else self.charted

    def arrange_as(self, other: Experiments | None) -> None:
        if other and other.column in self.columns:
            self.column, self.descending = other.column, other.descending
            self.charted = other.charted if other.charted in self.metrics else self.charted

    def is_number(self, column: str) -> bool:
        return bool(self._frame[column].dtype.kind in "iuf")

    def rows(self) -> list[tuple[bool, list[str]]]:
        """Whether each is current, and its cells. Those that lack the value come last."""
        frame = self._frame
        # The rows' own order is finer than the seconds of `created`.
        values = frame.index.to_series() if self.column == "created" else frame[self.column]
        known = values.dropna()
        known = known.map(str) if known.dtype == object else known
        order = [
            *known.sort_values(ascending=not self.descending, kind="stable").index,
            *values.index[values.isna()],
        ]
        return [
            (frame.at[at, "current"], [self._cell(at, column) for column in self.columns])
            for at in order[:_MOST_ROWS]
        ]

    def chart(self) -> tuple[list[Point], str, str] | None:
        """The points, and the lowest and highest values."""
        frame = self._frame.tail(_MOST_POINTS)
        values = frame[self.charted].astype(float) if self.charted else {}
        found = {at: value for at, value in values.items() if math.isfinite(value)}
        if len(found) < 2:
            return None
        low, high = min(found.values()), max(found.values())
        points, digits = [], self._digits[self.charted]
        for position, (at, value) in enumerate(found.items()):
            names = words.assignments({name: self._cell(at, name) for name in [*self.parameters, "version"]})
            share = (value - low) / (high - low) if high > low else 0.5
            x = _MARGIN + position / (len(found) - 1) * (WIDTH - 2 * _MARGIN)
            y = HEIGHT - _MARGIN - share * (HEIGHT - 2 * _MARGIN)
            points.append(
                Point(
                    round(x, 1),
                    round(y, 1),
                    f"{words.cell(value, digits)} ({names})",
                    frame.at[at, "current"],
                )
            )
        return points, words.cell(low, digits), words.cell(high, digits)

    @cached_property
    def _digits(self) -> dict[Any, int]:
        digits = {name: words.digits_for(values) for name, values in self._frame.items()}
        return digits | {name: max(digits[name], 15) for name in self.parameters}  # as they were typed

    def _cell(self, at: Any, column: str) -> str:
        if isinstance(value := self._frame.at[at, column], str):
            return words.one_line(value, 200)
        return (
            "" if isinstance(value, float) and math.isnan(value) else words.cell(value, self._digits[column])
        )
