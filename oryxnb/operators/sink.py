"""One run's work for a writer."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from oryxnb.operators.columns import Column, split_columns
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import Record, frame_columns

if TYPE_CHECKING:
    import pandas as pd


class Sink:
    """Nothing that it does shows until its commit in `Outputs` is called."""

    sets_aside = False  # the run goes on after a Misfit
    takes_whole_frames = False  # a Misfit from `write_frame` leaves no trace either
    has_types = False  # one for each column, so it must see all rows before it can tell which to refuse
    folder: Any = None  # where they can wait, if not in the system's temporary folder
    refuses_late = False  # `prepare` may find more misfits, and lists them in `refused`
    refused: Mapping[int, Exception] = {}  # by their place among the rows that it was given

    def see(self, coming: list[Record] | pd.DataFrame) -> None:
        """If it `has_types`: look at rows that will be written, some of which it may have to refuse."""

    def settle_types(self) -> None:
        """It has seen all of the rows."""

    def try_out(self, records: list[Record]) -> None:
        """Raise Misfit as `write` would, but take nothing."""

    def write(self, records: list[Record]) -> None:
        """Take all of the records, or raise Misfit and take none of them."""
        raise NotImplementedError

    def write_frame(self, frame: pd.DataFrame) -> None:
        raise NotImplementedError

    def write_no_rows(self, types: dict[Any, Any]) -> None:
        """No record came. One would have had these fields, each with its Arrow type, null if unknown."""

    def prepare(self) -> None:
        """Finish the output, and add what publishes it to `Outputs.commits`."""
        raise NotImplementedError


class ColumnSink(Sink):
    """A sink to which a field that a record lacks is the same as one that is None."""

    def write(self, records: list[Record]) -> None:
        self.write_columns(len(records), split_columns(records))

    def try_out(self, records: list[Record]) -> None:
        self.try_columns(len(records), split_columns(records))

    def try_columns(self, rows: int, columns: list[Column]) -> None:
        raise NotImplementedError

    def write_frame(self, frame: pd.DataFrame) -> None:
        for rows, columns in frame_columns(frame):
            self.write_columns(rows, [Column.of(*column) for column in columns.items()])

    def write_columns(self, rows: int, columns: list[Column]) -> None:
        raise NotImplementedError


class Spool:
    """Batches kept on disk until the run ends, when all of their fields are known."""

    def __init__(self, outputs: Outputs, folder: Any = None) -> None:
        self._file = outputs.cleanup.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self._in_memory: dict[int, Any] = {}
        self.batches = 0

    def add(self, batch: Any) -> None:
        import cloudpickle

        cloudpickle.dump(batch, self._file)
        self.batches += 1

    def add_unchecked(self, batch: Any) -> None:
        """One that may hold anything. It stays in memory if it would not come back from the disk."""
        import cloudpickle

        try:
            pickle.loads(data := cloudpickle.dumps(batch))
        except Exception:  # a value's own code may raise anything
            self._in_memory[self.batches] = batch
        else:
            self._file.write(data)
        self.batches += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (self._in_memory.get(at) or pickle.load(self._file) for at in range(self.batches))
