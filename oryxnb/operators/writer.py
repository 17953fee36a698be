"""What all writers share: batches, and publishing only on success. Also the writer that gives a frame."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from oryxnb.basics import is_frame
from oryxnb.errors import MissingExtraError
from oryxnb.operators.base import BaseOperator
from oryxnb.operators.errors import NO_RECORD, FlowError, WriteError
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import Context, Record, as_record, isolate, stacked, to_frame
from oryxnb.operators.sink import Sink
from oryxnb.operators.sorter import Sorter
from oryxnb.operators.step import Execute, Step

if TYPE_CHECKING:
    import pandas as pd

    from oryxnb.operators.earlier import EarlierSteps


class Writer(BaseOperator):
    """Stores the records that reach it, and passes them on."""

    _oryx_writes = True
    _oryx_has_columns = True  # so a field that a record lacks is stored as None is
    _oryx_sink: Sink | None = None
    _oryx_sorter: Sorter | None = None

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
        if options.keys() & {"retries", "retry_count"}:
            raise FlowError(f"{self.name} writes whole batches, so it can't retry one record.")
        return super().configure(**options)

    def _open_sink(self, outputs: Outputs) -> Sink:
        raise NotImplementedError

    def open(self, outputs: Outputs, sets_aside: bool) -> None:
        if self._oryx_sink is not None:
            raise FlowError(f"{self.name} is in another flow that is running. Give each flow its own writer.")
        self._oryx_batch: list[Record] = []
        self._oryx_fault: BaseException | None = None
        outputs.cleanup.callback(
            vars(self).update, _oryx_sink=None, _oryx_batch=None, _oryx_sorter=None, _oryx_fault=None
        )
        with self._writing():
            self._oryx_sink = self._open_sink(outputs)
            self._oryx_sorter = Sorter(self._oryx_sink, outputs) if sets_aside else None

    def execute_at(self, step: Step, earlier: EarlierSteps) -> Execute:
        """`execute`, for a run that sets records aside, where each counts against its own step."""
        assert self._oryx_sorter
        self._oryx_sorter.stands_at(step, earlier)

        def execute(data: Any, context: Context) -> Any:
            self._oryx_step = step
            return self.execute(data, context)

        return execute

    def execute(self, data: Any, context: Context) -> Any:
        if data is None:
            raise ValueError(NO_RECORD)
        if type(data) is not dict and is_frame(data):
            held = self._take_frame(data, context)
        elif self._oryx_sorter:
            held = self._oryx_sorter.add(data, self._oryx_step)
        else:
            batch = self._oryx_batch
            batch.append(isolate(data if type(data) is dict else as_record(data)))
            held = len(batch)
        if held >= self.batch_size:
            with self._writing():
                self._flush()
        return data, context

    def _take_frame(self, frame: pd.DataFrame, context: Context) -> int:
        """Give how many rows are held."""
        assert self._oryx_sink
        if not len(frame):
            return 0
        if self._oryx_sorter:
            return self._oryx_sorter.add_frame(frame, self._oryx_step, context)
        omissions = self._oryx_omissions
        omits = omissions.is_ragged() and not self._oryx_has_columns
        # One type for each column suits Parquet and frames. Elsewhere 17 stays 17 beside 1.5.
        if not self._oryx_sink.takes_whole_frames and (
            omits or omissions.with_own_numbers(frame) is not frame
        ):
            self._oryx_batch += omissions.records(frame)
            return len(self._oryx_batch)
        frame = omissions.as_stored(frame)
        with self._writing():
            self._flush().write_frame(frame)
        return 0

    def _flush(self) -> Sink:
        assert self._oryx_sink is not None
        if self._oryx_sorter:
            self._oryx_sorter.flush()
        elif self._oryx_batch:
            records, self._oryx_batch = self._oryx_batch, []
            self._oryx_sink.write(records)
        return self._oryx_sink

    def prepare(self, fields_if_empty: dict[Any, Any]) -> None:
        if self._oryx_fault is not None:  # the caller caught it and went on, but a batch is missing
            raise WriteError(f"{self.name} lost a batch, so nothing was published: {self._oryx_fault}")
        with self._writing():
            sink = self._flush()
            if self._oryx_sorter:
                self._oryx_sorter.write_waiting()
            if fields_if_empty:
                sink.write_no_rows(fields_if_empty)
            sink.prepare()
            if self._oryx_sorter:
                self._oryx_sorter.set_aside_late_refusals()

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

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_oryx_frame": self._oryx_frame}

    def __oryx_fingerprint__(self) -> Any:
        """A task may read the frame."""
        return *super().__oryx_fingerprint__(), self._oryx_frame

    def replaces(self) -> Hashable | None:
        token: object = vars(self).setdefault("_oryx_token", object())  # itself would keep its frame alive
        return token

    def _open_sink(self, outputs: Outputs) -> Sink:
        return _FrameSink(self, outputs)


class _FrameSink(Sink):
    takes_whole_frames = True

    def __init__(self, collector: FrameCollector, outputs: Outputs) -> None:
        self.collector = collector
        self.outputs = outputs
        self.parts: list[Any] = []

    def write(self, records: list[Record]) -> None:
        # Joined first, so that a column's type does not depend on where the batches fell.
        if self.parts and isinstance(self.parts[-1], list):
            self.parts[-1] += records
        else:
            self.parts.append(records)

    def write_frame(self, frame: pd.DataFrame) -> None:
        self.parts.append(isolate(frame))

    def write_no_rows(self, types: dict[Any, Any]) -> None:
        import pandas as pd
        import pyarrow as pa

        self.parts = [pd.DataFrame({name: pa.array([], kind).to_pandas() for name, kind in types.items()})]

    def prepare(self) -> None:
        frames = [to_frame(part) if isinstance(part, list) else part for part in self.parts or [[]]]
        frame = stacked(frames)
        self.outputs.commits.append(("a frame", lambda: setattr(self.collector, "_oryx_frame", frame)))
