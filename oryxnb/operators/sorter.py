"""Finding the records that a writer can't hold, so that only they are set aside."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.operators.errors import Misfit, WriteError
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import Context, as_record, comparable, flat_frame, isolate
from oryxnb.operators.sink import Sink, Spool

if TYPE_CHECKING:
    from oryxnb.operators.earlier import EarlierSteps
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
    record: Any
    was_in_a_chunk: bool = False


class _Chunk(NamedTuple):
    step: str
    frame: Any
    omissions: Omissions  # as they were when it came
    number: int  # of its context
    has_own_index: bool  # that of the chunk as it was made, which pickling forgets


class Sorter:
    """For a sink with types, all rows wait on disk until the end, so that no odd value decides a type."""

    def __init__(self, sink: Sink, outputs: Outputs) -> None:
        sink.sets_aside = True
        self._sink = sink
        self._places: dict[str, tuple[Step, EarlierSteps]] = {}
        self._held: list[_Held | _Chunk] = []
        self._rows = self._chunks = 0
        self._contexts: dict[int, Context] = {}
        self._waiting = Spool(outputs, sink.folder) if sink.has_types else None
        self._written = Spool(outputs) if sink.refuses_late else None

    def stands_at(self, step: Step, earlier: EarlierSteps) -> None:
        self._places[step.name] = step, earlier

    def add(self, record: Any, step: Step) -> int:
        """Give how many rows are held."""
        self._held.append(_Held(step.name, step.position(), isolate(as_record(record))))
        self._rows += 1
        return self._rows

    def add_frame(self, frame: Any, step: Step, context: Context) -> int:
        flat = flat_frame(frame)
        with suppress(RecursionError):  # that record is refused later
            self._sink.see(flat)
        omissions = step.operator._oryx_omissions.as_it_is_now()
        has_own_index = bool(omissions.origin and frame.index.is_(omissions.origin.chunk.index))
        self._chunks += 1
        if context:
            self._contexts[self._chunks] = isolate(context)
        self._held.append(_Chunk(step.name, isolate(frame), omissions, self._chunks, has_own_index))
        self._rows += len(frame)
        return self._rows

    def flush(self) -> None:
        held, self._held, self._rows = self._held, [], 0
        if not self._waiting:
            return self._write(held)
        if records := [each.record for each in held if isinstance(each, _Held)]:
            with suppress(RecursionError):
                self._sink.see(records)
        if held:
            self._waiting.add_unchecked(held)

    def write_waiting(self) -> None:
        self._sink.settle_types()
        for held in self._waiting or ():
            self._write(held)

    def _write(self, held: list[Any]) -> None:
        for kind, group in groupby(held, type):
            if kind is _Held:
                self._write_records(list(group))
                continue
            for chunk in group:
                omissions = self._places[chunk.step][0].operator._oryx_omissions
                with omissions.back_at(chunk.omissions):
                    self._write_chunk(chunk, omissions)

    def _write_chunk(self, chunk: _Chunk, omissions: Omissions) -> None:
        """Its bad rows are found before any row is written, so that the rest can be computed without them."""
        frame, context = chunk.frame, self._contexts.pop(chunk.number, {})
        if origin := omissions.origin:
            comparable(origin.chunk)
            frame.index = origin.chunk.index if chunk.has_own_index else frame.index
        while True:
            if self._sink.takes_whole_frames:
                with suppress(*_MISFITS):
                    return self._sink.write_frame(omissions.as_stored(frame))
            held = [_Held(chunk.step, at, record, True) for record, at in omissions.numbered(frame)]
            with suppress(*_MISFITS):
                return self._take(held)
            bad = self._misfits(held)
            for row, error in bad.items():
                self._set_aside(held[row]._replace(was_in_a_chunk=False), error)
            earlier = self._places[chunk.step][1]
            frame = earlier.redone_later(comparable(frame), set(bad), context) if bad else None
            if frame is None:
                return self._write_records([each for row, each in enumerate(held) if row not in bad])

    def _misfits(self, held: list[_Held]) -> dict[int, Exception]:
        found: dict[int, Exception] = {}
        records = [each.record for each in held]
        in_halves(
            range(len(held)),
            lambda rows: self._sink.try_out(records[rows.start : rows.stop]),
            found.__setitem__,
        )
        return found

    def _take(self, held: list[_Held]) -> None:
        self._sink.write([each.record for each in held])
        if self._written:
            self._written.add(held)

    def _write_records(self, held: list[_Held]) -> None:
        if held:
            in_halves(
                range(len(held)),
                lambda rows: self._take(held[rows.start : rows.stop]),
                lambda row, error: self._set_aside(held[row], error),
            )

    def _set_aside(self, held: _Held, error: Exception) -> None:
        step, earlier = self._places[held.step]
        step.note_failure(error, held.record, held.position)
        if held.was_in_a_chunk:  # whose other rows are written by now
            earlier.note()

    def set_aside_late_refusals(self) -> None:
        if self._written and (refused := self._sink.refused):
            for row, held in enumerate(each for part in self._written for each in part):
                if row in refused:
                    self._set_aside(held, refused[row])
