"""What all writers share: batches, and publishing only on success. Also the writer that gives a frame."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from oryxnb.errors import MissingExtraError
from oryxnb.operators.base import BaseOperator
from oryxnb.operators.batch import Batch
from oryxnb.operators.columns import Column
from oryxnb.operators.errors import FlowError, WriteError
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import (
    Context,
    as_record,
    flat_frame,
    frame_columns,
    is_frame,
    isolate,
    to_frame,
)

if TYPE_CHECKING:
    import pandas as pd


class Sink:
    """One run's work for a writer. Nothing that it does shows until its commit in `Outputs` is called."""

    def write(self, batch: Batch) -> None:
        """Take what the batch holds."""
        raise NotImplementedError

    def write_frame(self, frame: pd.DataFrame) -> None:
        raise NotImplementedError

    def prepare(self) -> None:
        """Finish the output, and add what publishes it to `Outputs.commits`."""
        raise NotImplementedError


class ColumnSink(Sink):
    """A sink to which a field that a record lacks is the same as one that is None."""

    def write(self, batch: Batch) -> None:
        self.write_columns(len(batch), batch.take_columns())

    def write_frame(self, frame: pd.DataFrame) -> None:
        for rows, columns in frame_columns(frame):
            self.write_columns(rows, [Column.of(*column) for column in columns.items()])

    def write_columns(self, rows: int, columns: list[Column]) -> None:
        raise NotImplementedError


class Spool:
    """Batches kept on disk until the run ends, when all of their fields are known."""

    def __init__(self, outputs: Outputs, folder: Any = None) -> None:
        self._file = outputs.cleanup.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self._batches = 0

    def add(self, batch: Any) -> None:
        pickle.dump(batch, self._file)
        self._batches += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._batches))


class Writer(BaseOperator):
    """Stores the records that reach it, and passes them on."""

    _oryx_writes = True
    _oryx_sink: Sink | None = None

    allow_all_set_aside = False

    def __init__(self, *, batch_size: int = 2000, allow_all_set_aside: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.batch_size = batch_size
        self.allow_all_set_aside = allow_all_set_aside

    def replaces(self) -> Hashable | None:
        """What identifies the output that each run replaces. None for a writer that only adds."""
        raise NotImplementedError

    def _without_secrets(self, text: str) -> str:
        return text

    def configure(self, **options: Any) -> Self:
        if options.keys() & {"on_error", "retries", "retry_count"}:
            raise FlowError(
                f"{self.name} writes whole batches, so it can't retry or set aside one record. "
                "Put a ValidatorOperator(schema, on_error='set_aside') before it."
            )
        return super().configure(**options)

    def _open_sink(self, outputs: Outputs) -> Sink:
        raise NotImplementedError

    def open(self, outputs: Outputs) -> None:
        if self._oryx_sink is not None:
            raise FlowError(f"{self.name} is in another flow that is running. Give each flow its own writer.")
        self._oryx_batch = Batch()
        self._oryx_fault: BaseException | None = None
        with self._writing():
            self._oryx_sink = self._open_sink(outputs)
        outputs.cleanup.callback(vars(self).update, _oryx_sink=None, _oryx_batch=None, _oryx_fault=None)

    def execute(self, data: Any, context: Context) -> Any:
        batch = self._oryx_batch
        if type(data) is dict:
            held = batch.add(data)
        elif is_frame(data):
            self._write_batch()
            with self._writing():
                self._flush().write_frame(flat_frame(data))
            held = 0
        elif data is None:
            raise ValueError("the record is None. Does an @operator function before it lack a return?")
        else:
            held = batch.add(as_record(data))
        if held >= self.batch_size:
            self._write_batch()
        return data, context

    def _write_batch(self) -> None:
        with self._writing():
            self._flush()
        # A subclass's own `execute` must see every record.
        if self._oryx_batch.has_new_pattern and self.execute == Writer.execute.__get__(self):
            adder = self._oryx_batch.adder(self.batch_size, self._write_batch, self.execute)
            for step in self._oryx_steps:
                step.use(adder)

    def _flush(self) -> Sink:
        assert self._oryx_sink is not None
        if self._oryx_batch:
            self._oryx_sink.write(self._oryx_batch)
        return self._oryx_sink

    def prepare(self) -> None:
        if self._oryx_fault is not None:  # the caller caught it and went on, but a batch is missing
            raise WriteError(f"{self.name} lost a batch, so nothing was published: {self._oryx_fault}")
        with self._writing():
            self._flush().prepare()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._oryx_fault = error
            if not isinstance(error, Exception) or isinstance(error, MissingExtraError):
                raise
            # SQLAlchemy's own text repeats the statement and its values.
            cause = str(getattr(error, "orig", None) or error).strip().rstrip(".")
            target = f" to {self._describe()}" if self._describe() else ""
            shown = self._without_secrets(cause)
            # A traceback prints the cause too.
            is_fit_to_show = self._without_secrets(str(error)) == str(error)
            raise WriteError(f"{self.name} can't write{target}: {shown}.") from (
                error if is_fit_to_show else None
            )


class FrameCollector(Writer):
    """Keeps the records that reach it. After a run that succeeds, they are in `frame`."""

    _oryx_frame: pd.DataFrame | None = None

    @property
    def frame(self) -> pd.DataFrame:
        if self._oryx_frame is None:
            raise FlowError(
                f"{self.name} has no frame until a run of its flow succeeds. Try: flow.run(source)"
            )
        return self._oryx_frame

    def __init__(self, *, allow_all_set_aside: bool = True, **options: Any) -> None:
        super().__init__(allow_all_set_aside=allow_all_set_aside, **options)  # nothing stored is at stake

    def replaces(self) -> Hashable | None:
        token: object = vars(self).setdefault("_oryx_token", object())  # itself would keep its frame alive
        return token

    def _open_sink(self, outputs: Outputs) -> Sink:
        return _FrameSink(self, outputs)


class _FrameSink(Sink):
    def __init__(self, collector: FrameCollector, outputs: Outputs) -> None:
        self.collector = collector
        self.outputs = outputs
        self.parts: list[Any] = []

    def write(self, batch: Batch) -> None:
        records = batch.take_records()
        # Joined first, so that a column's type does not depend on where the batches fell.
        if self.parts and isinstance(self.parts[-1], list):
            self.parts[-1] += records
        else:
            self.parts.append(records)

    def write_frame(self, frame: pd.DataFrame) -> None:
        self.parts.append(isolate(frame))

    def prepare(self) -> None:
        import pandas as pd

        frames = [to_frame(part) if isinstance(part, list) else part for part in self.parts or [[]]]
        frame = pd.concat(frames, ignore_index=True)
        self.outputs.commits.append(("a frame", lambda: setattr(self.collector, "_oryx_frame", frame)))
