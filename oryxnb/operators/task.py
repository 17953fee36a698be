"""A flow as a cached node of a task graph."""

from __future__ import annotations

import copy
import os
from collections import OrderedDict
from functools import partial
from typing import TYPE_CHECKING, Any

from oryxnb.basics import is_url
from oryxnb.errors import OryxError
from oryxnb.fingerprint.secrets import without_secrets
from oryxnb.operators.base import EndOperator
from oryxnb.operators.errors import FlowError, OperatorError, brief
from oryxnb.operators.file_writers import ParquetWriter
from oryxnb.operators.files import remote_version
from oryxnb.operators.flow import Flow
from oryxnb.operators.readers import FileReader, read_parquet
from oryxnb.operators.rules import check_rules
from oryxnb.operators.runner import FlowRun, failed_records, failure_frame
from oryxnb.operators.state import outdated_in
from oryxnb.operators.step import Failure, count_records, identity
from oryxnb.operators.writer import Writer
from oryxnb.store.location import Location, locate
from oryxnb.store.target import META
from oryxnb.tasks import TaskPqPandas
from oryxnb.tasks.handles import attempt_of, id_of, inputs_of
from oryxnb.tracking.recorder import unseen

if TYPE_CHECKING:
    import pandas as pd

    from oryxnb.tasks.loading import Outputs

# For showing only. Times are not stored with the result, or no two runs would give the same one.
_latest_runs: OrderedDict[str, FlowRun] = OrderedDict()
_RUNS_KEPT = 16
_RUN_OPTIONS = ("context", "chunk_size", "on_error", "allow_all_set_aside")


class FlowTask(TaskPqPandas):
    """A task that sends `source` through `flow`. Its output is the records that reach an EndOperator.

    Give `flow` and `source` as methods or as attributes. Without `source`, it reads the task that it
    requires. `context`, `chunk_size` and `on_error` are passed to `flow.run`. It fails if setting
    records aside leaves it none, unless `allow_all_set_aside` is true.
    """

    flow: Any = None
    context: Any = None
    chunk_size: Any = None
    on_error: Any = "raise"
    allow_all_set_aside: Any = False

    def source(self) -> Any:
        from oryxnb.operators.parquet_sink import is_a_flows_output

        required = inputs_of(self).sources  # not `deps()`: a worker is not sent the wiring
        if len(required) != 1:
            raise FlowError(
                f"{self.task_family} requires {len(required)} tasks, so it must say what to read. Add "
                "def source(self), giving a path, records, or a frame such as self.inputLoadConcat()."
            )
        (outputs,) = required
        is_one_table = outputs.format == self._outputs().format and outputs.names == ("data",)
        if is_one_table and outputs.members is None and is_a_flows_output(outputs.targets().path):
            return read_parquet(outputs.targets().path)  # it may not fit in memory
        return outputs.load()

    def _setting(self, name: str) -> Any:
        value = getattr(self, name)
        return value() if callable(value) else value

    def _own_flow(self) -> Flow:
        flow = self._setting("flow")
        if not isinstance(flow, Flow):
            raise FlowError(
                f"{self.task_family}.flow must give a flow, not {brief(flow)}. "
                "Try: def flow(self): return Step() >> EndOperator()"
            )
        return flow

    def get_flow(self) -> Flow:
        """The task's flow, with the sensors of this task's latest run if that was in this process."""
        flow = copy.deepcopy(self._own_flow())
        flow.last_run = _latest_runs.get(id_of(self))
        return flow

    @property
    def failures(self) -> pd.DataFrame:
        """The records that were set aside in making the current output."""
        return self.failures_in(self._outputs())

    @property
    def failed_records(self) -> pd.DataFrame:
        """The same records in full, with a column for each field."""
        return failed_records(self.failures)

    @staticmethod
    def failures_in(outputs: Outputs) -> pd.DataFrame:
        stored = outputs.target(META, "pickle")
        return failure_frame(None) if stored.record and not stored.exists() else stored.load()

    def run(self) -> None:
        own, source = self._own_flow(), self._setting("source")
        check_rules(own)
        _refuse_outdated(own)
        self._track_remote(source)
        with self.save_file() as path:
            # A copy has the operators' settings and none of their state, so the result is the same each time.
            output = ParquetWriter(path, name=f"{self.task_family}'s output")
            flow = _with_output(copy.deepcopy(own), output)
            flow.on_run.append(partial(self._announce, own))
            options = {name: self._setting(name) for name in _RUN_OPTIONS}
            try:
                run = flow.run(source, **options, progress=False)
            except OperatorError as error:
                error.add_note("\n".join(error.users_lines()))
                raise
            except OryxError as error:
                if getattr(error, "options", None) and isinstance(source, str | os.PathLike):
                    read = "read_folder" if os.path.isdir(source) else "read_table"
                    error.args = (
                        f"{error} In a FlowTask, give such options to {read}(path, ...) in source().",
                    )
                raise
        for note in run.notes:  # a cell that runs many tasks gets all of their notes
            print(f"{self}: {note}")
        if run.failed:
            # The user's own writer passes on what it can't hold, and then the task's refuses it too.
            failures = _without_repeats(run, output)
            self.saveMeta(failure_frame(run, failures))
            attempt_of(self).set_aside = count_records(failures)
            hint = self.failures_hint(self._outputs().storage.location)
            by_step = run.failed_by_step() if len({each.operator for each in failures}) > 1 else ""
            what = by_step or f"{len(failures):,} of {run.records:,} records"
            print(f"Set aside {what}. To see them: {hint}")

    def failures_hint(self, location: Location) -> str:
        """The Python that gives this task's failures in a store."""
        if location == locate():
            return f"{self}.failures"
        root, env = os.path.dirname(location.outputs), None
        if (folder := os.path.basename(root)).startswith("env="):
            root, env = os.path.dirname(root), folder.removeprefix("env=")
        path = without_secrets(root) if location.is_remote else os.path.relpath(root)
        options = [f"path={path!r}"] * (location != locate(None, env)) + [f"env={env!r}"] * bool(env)
        return f"oryxnb.Workflow({self}, {', '.join(options)}).get_task().failures"

    def _announce(self, own: Flow, run: FlowRun) -> None:
        _latest_runs[id_of(self)] = run
        _latest_runs.move_to_end(id_of(self))
        if len(_latest_runs) > _RUNS_KEPT:
            _latest_runs.popitem(last=False)
        own.announce(run)

    def _track_remote(self, source: Any) -> None:
        """Local files are tracked as they are opened. A remote one is asked for its version at each plan."""
        if isinstance(source, FileReader) and not source.storage_options:
            source = source.path
        # What is tracked is written in the run's record, which is no place for a password.
        if isinstance(source, str) and is_url(source) and source == without_secrets(source):
            with unseen():
                attempt_of(self).reads[f"remote:{source}"] = remote_version(source)


def _without_repeats(run: FlowRun, output: ParquetWriter) -> list[Failure]:
    found, refused = list(run.reading.failures), set[Any]()
    for step in run.steps.values():
        if step.operator is output:
            found += [each for each in step.failures if (identity(each), repr(each.record)) not in refused]
        else:
            found += step.failures
            if isinstance(step.operator, Writer):
                refused |= {(identity(each), repr(each.record)) for each in step.failures}
    return found


def _refuse_outdated(flow: Flow) -> None:
    if names := sorted({name for operator in flow.nodes.values() for name in outdated_in(operator)}):
        raise FlowError(
            f"The flow was built before {', '.join(names)} changed, and holds the old code. Run the cell "
            "that builds it again. If two different things have one name, rename one."
        )


def _with_output(flow: Flow, writer: ParquetWriter) -> Flow:
    """Put `writer` before each end that keeps its records."""
    ends = [name for name, step in flow.nodes.items() if isinstance(step, EndOperator) and step.keep]
    if not ends:
        raise FlowError("Every EndOperator has keep=False, so the task has no output. Keep at least one.")
    before = {end: f"{writer.name} at {end}" if ends[1:] else writer.name for end in ends}
    flow.edges[:] = [(source, before.get(target, target)) for source, target in flow.edges]
    for end, name in before.items():
        flow.add_operator(name, writer)
        flow.link_operators(name, end)
    return flow
