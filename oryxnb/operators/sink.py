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
    refuses_late = False  # `prepare` may find more misfits, and lists them in `refused`
    refused: Mapping[int, Exception] = {}  # by their place among the rows that it was given

    def expect(self, coming: list[Any]) -> None:
        """See records and frames that are about to be written, some of which it may have to refuse."""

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

    def write_frame(self, frame: pd.DataFrame) -> None:
        for rows, columns in frame_columns(frame):
            self.write_columns(rows, [Column.of(*column) for column in columns.items()])

    def write_columns(self, rows: int, columns: list[Column]) -> None:
        raise NotImplementedError


class Spool:
    """Batches kept on disk until the run ends, when all of their fields are known."""

    def __init__(self, outputs: Outputs, folder: Any = None) -> None:
        self._file = outputs.cleanup.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self.batches = 0

    def add(self, batch: Any) -> None:
        import cloudpickle

        cloudpickle.dump(batch, self._file)
        self.batches += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self.batches))
