"""Computing a chunk again without the rows that a later step has set aside.

One bad 1.5 makes every 17 beside it 17.0, and a bad first date decides the format of the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.operators.builtin import NoOpOperator, ToFrames
from oryxnb.operators.checkpoint import Checkpoint
from oryxnb.operators.chunk_results import giving_frames
from oryxnb.operators.effects import only_computes
from oryxnb.operators.records import Context, comparable, isolate
from oryxnb.operators.step import Step, checked_pairs
from oryxnb.operators.validator import ValidatorOperator
from oryxnb.operators.writer import Writer


class EarlierSteps:
    """Those between the making of a chunk and one step."""

    def __init__(self, step: Step, steps: Collection[Step], notes: list[str]) -> None:
        self._step, self._steps, self._notes = step, steps, notes

    @cached_property
    def _path(self) -> list[Step] | None:
        """In order, without those that pass a frame on as it is. None where branches join."""
        path, step = list[Step](), self._step
        while before := [each for each in self._steps if step in each.following]:
            if before[1:]:
                return None
            if isinstance((step := before[0]).operator, ToFrames):
                break
            path += [step] * (not isinstance(step.operator, NoOpOperator | Writer))
        return path[::-1]

    @cached_property
    def _computing(self) -> list[Step]:
        """Those that may use one row's values for another."""
        return [step for step in self._path or () if not isinstance(step.operator, ValidatorOperator)]

    @cached_property
    def _may_repeat(self) -> bool:
        return all(only_computes(step.operator) for step in self._computing)

    def redone(self, frame: Any, bad: set[int], context: Context, may_repeat: Callable[[], bool]) -> Any:
        """The frame's other rows as they would be had the `bad` ones never come, if that differs.

        `may_repeat` says whether the step can be given them again.
        """
        omissions = self._step.operator._oryx_omissions
        if not (origin := omissions.origin):
            return None
        good = [row for row in range(len(frame)) if row not in bad]
        if places := origin.places(frame):
            origin.set_aside.update(places[row] for row in bad)
        if not good or (self._path is not None and not self._computing):
            return None
        if self._path and places and self._may_repeat:
            rest = [place for place in range(len(origin.chunk)) if place not in origin.set_aside]
            again = self._computed(omissions.rows_of(origin.chunk, rest), context)
            if again is not None and origin.places(again) == [places[row] for row in good]:
                if again.equals(omissions.rows_of(frame, good)):
                    return None
                if may_repeat():
                    return again
        self.note()
        return None

    def redone_later(self, frame: Any, bad: set[int], context: Context) -> Any:
        """The same once the steps have gone on, or finished. They must still make this frame of the chunk."""
        origin = self._step.operator._oryx_omissions.origin
        rest = [at for at in range(len(origin.chunk)) if at not in origin.set_aside] if origin else []

        def are_unchanged() -> bool:
            omissions = self._step.operator._oryx_omissions
            again = self._computed(omissions.rows_of(origin.chunk, rest), context) if origin else None
            return again is not None and bool(comparable(again).equals(frame))

        return self.redone(frame, bad, context, are_unchanged)

    def _computed(self, frame: Any, context: Context) -> Any:
        """None if a step fails, gives anything but one frame, or goes by what it has seen."""
        for step in self._path or ():
            checkpoint = Checkpoint(step.operator)
            try:
                ((frame, _),) = checked_pairs(giving_frames(step)(isolate(frame), isolate(context)))
            except Exception:  # the user's code may raise anything
                frame = None
            if checkpoint.restore() or not is_frame(frame):
                return None
        return frame

    def note(self) -> None:
        """Say that good rows may bear the mark of bad ones."""
        if self._path is not None and not self._computing:
            return
        earlier = ", ".join(step.name for step in self._computing) or "earlier steps"
        note = (
            f"{self._step.name} set aside rows that had been through {earlier} in one chunk with good rows, "
            "which could not be computed again. If one row can affect another there, check the rows first."
        )
        self._notes += [note] * (note not in self._notes)
