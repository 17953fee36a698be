"""Finding the records that a writer can't hold, so that only they are set aside."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.basics import is_frame
from oryxnb.operators.errors import Misfit, WriteError
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import as_record, count_rows, isolate
from oryxnb.operators.sink import Sink, Spool

if TYPE_CHECKING:
    from oryxnb.operators.step import Step

# Half of a character, or a record that contains itself, is the record's fault too.
_MISFITS = (Misfit, UnicodeError, RecursionError)


def in_halves(rows: range, write: Callable[[range], Any], refused: Callable[[int, Exception], Any]) -> None:
    """Write all of the rows that can be written, in order. A write that fails must leave no trace."""
    try:
        write(rows)
    except _MISFITS as error:
        if len(rows) == 1:
            refused(rows[0], WriteError(str(error)))  # the first's traceback holds the whole batch
            return
    else:
        return
    for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
        in_halves(half, write, refused)


class _Held(NamedTuple):
    step: str
    position: int | None
    data: Any  # a record or a frame
    rows: Callable[[], Iterable[tuple[Any, int | None]]] | None = None  # a frame's records and positions


class Sorter:
    """Gathers a batch before it writes any of it, so that one odd value can't decide its field's type."""

    def __init__(self, sink: Sink, outputs: Outputs) -> None:
        sink.sets_aside = True
        self._sink = sink
        self._steps: dict[str, Step] = {}
        self._held: list[_Held] = []
        self._rows = 0
        self._written = Spool(outputs) if sink.refuses_late else None

    def add(self, record: Any, step: Step, position: int | None) -> int:
        """Give how many rows are held."""
        return self._hold(step, _Held(step.name, position, isolate(as_record(record))))

    def add_frame(self, frame: Any, step: Step, omissions: Omissions) -> int:
        frame = isolate(frame)
        rows = partial(omissions.numbered, frame)
        return self._hold(step, _Held(step.name, None, omissions.as_stored(frame), rows))

    def _hold(self, step: Step, held: _Held) -> int:
        self._steps[step.name] = step
        self._held.append(held)
        self._rows += count_rows(held.data)
        return self._rows

    def flush(self) -> None:
        held, self._held, self._rows = self._held, [], 0
        with suppress(RecursionError):  # that record is refused below
            self._sink.expect([each.data for each in held])
        for are_frames, group in groupby(held, lambda each: is_frame(each.data)):
            if are_frames:
                for each in group:
                    self._write_frame(each)
            else:
                self._write_records(list(group))

    def _write_frame(self, held: _Held) -> None:
        try:
            self._sink.write_frame(held.data)
        except _MISFITS:
            assert held.rows
            self._write_records([_Held(held.step, position, record) for record, position in held.rows()])

    def _write_records(self, held: Sequence[_Held]) -> None:
        def write(rows: range) -> None:
            part = held[rows.start : rows.stop]
            self._sink.write([each.data for each in part])
            if self._written:
                self._written.add(part)

        if held:
            in_halves(range(len(held)), write, lambda row, error: self._set_aside(held[row], error))

    def _set_aside(self, held: _Held, error: Exception) -> None:
        self._steps[held.step].note_failure(error, held.data, held.position)

    def set_aside_late_refusals(self) -> None:
        if self._written and (refused := self._sink.refused):
            for row, held in enumerate(each for part in self._written for each in part):
                if row in refused:
                    self._set_aside(held, refused[row])
