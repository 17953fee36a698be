"""The task types: what a task can save and load, and the format that each stores."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oryxnb.errors import OryxError
from oryxnb.store.target import META, META_JSON
from oryxnb.tasks.base import Task
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.stacking import BY_KEYS, stack_outputs
from oryxnb.tasks.wiring import instance_for


class TaskData(Task):
    """A task with inputs and outputs. Name several outputs with `persists = ["x", "y"]`."""

    persist: Any = ["data"]
    persists: Any = None
    _how_to_choose = BY_KEYS  # one of several outputs, for a stack

    def _inputs(self) -> Inputs:
        return self._attempt.inputs if self._attempt else self._workflow().inputs_of(self)  # type: ignore[no-any-return]

    def _outputs(self) -> Outputs:
        return self._attempt.saver.outputs() if self._attempt else self._workflow().outputs_of(self)  # type: ignore[no-any-return]

    def _running(self, call: str) -> Any:
        if self._attempt is None:
            raise OryxError(f"{call}() belongs inside run(). To run {self}: oryxnb.run({self})")
        return self._attempt

    def input(self) -> Any:
        return self._inputs().map(Outputs.targets)

    def inputLoad(
        self,
        keys: Any = None,
        task: Any = None,
        cached: bool = False,
        as_dict: bool = False,
        flatten: bool = True,
    ) -> Any:
        """The required tasks' outputs, in the shape that `requires()` gave. `task` picks one by its label."""
        inputs = (self._inputs() if flatten else self._inputs().grouped()).only(task)
        if keys is not None and isinstance(inputs.shape, dict):
            labels = [keys] if isinstance(keys, str) else list(keys)
            if all(label in inputs.shape for label in labels):  # the keys name inputs, not outputs
                loaded = {label: inputs.only(label).map(lambda s: s.load(None, as_dict)) for label in labels}
                return loaded[keys] if isinstance(keys, str) else loaded
        return inputs.map(lambda source: source.load(keys, as_dict))

    def inputLoadConcat(
        self,
        keys: Any = None,
        tag: bool = True,
        tagkeys: Any = None,
        as_dict: bool = False,
        concat_fn: Any = None,
        cached: bool = False,
        task: Any = None,
        flatten: bool = True,
    ) -> Any:
        """The inputs stacked into one frame, with a column for each of their parameters."""

        def stack(inputs: Inputs) -> Any:
            items = (
                (source.task, label, source.params, source.load_to_stack(keys, as_dict, not concat_fn))
                for label, source in inputs.labelled()
            )
            frame = stack_outputs(items, concat_fn, tagkeys if tag else (), how_to_choose=self._how_to_choose)
            if tag and not concat_fn and not frame.shape[1]:
                names = [name for name in inputs.empty_columns() if tagkeys is None or name in tagkeys]
                return frame.reindex(columns=names).astype(object)
            return frame

        if flatten or task is not None:
            return stack(self._inputs().only(task))
        grouped = self._inputs().grouped()
        return {label: stack(grouped.only(label)) for label in grouped.shape}

    def metaLoad(self, key: Any = None) -> Any:
        return self._inputs().only(key).map(lambda source: source.meta(META))

    def inputLoadMetaJson(self, key: Any = None) -> Any:
        return self._inputs().only(key).map(lambda source: source.meta(META_JSON))

    def output(self) -> Any:
        return self._outputs().targets()

    def outputLoad(self, keys: Any = None, as_dict: bool = False, cached: bool = False) -> Any:
        return self._outputs().load(keys, as_dict)

    def outputLoadMeta(self) -> Any:
        return self._outputs().meta(META)

    def outputLoadMetaJson(self) -> Any:
        return self._outputs().meta(META_JSON)

    def outputLoadAllMeta(self) -> Any:
        return self._workflow().outputLoadAllMeta()

    def save(self, data: Any, from_list: bool = False, **kwargs: Any) -> None:
        """Store the output: one value, or a dict with a value for each name in `persists`."""
        if self._attempt is None and self.external:
            self._workflow().supply(self, data, from_list, kwargs)
        else:
            self._running("save").saver.save(data, from_list, kwargs)

    @contextmanager
    def save_file(self, name: str | None = None) -> Iterator[Path]:
        """A path to write an output to, in this task type's format, for one too large for memory."""
        yield self._running("save_file").saver.file_for(name)

    def saveMeta(self, data: Any) -> None:
        self.metadata = data
        self._running("saveMeta").saver.stage(META, data, "pickle", {})

    metaSave = saveMeta

    def saveMetaJson(self, data: Any) -> None:
        self.metadata = data
        self._running("saveMetaJson").saver.stage(META_JSON, data, "json", {})

    def track(self, *things: Any) -> None:
        """Depend on what oryxnb can't see: a path, or an expression such as a table's last-modified time.

        The expression is evaluated again whenever the task's status is wanted.
        """
        self._running("track").track(things, sys._getframe(1))

    def clone_parents_dict(self, **kwargs: Any) -> dict[Any, Any]:
        targets = [item for link in self.__oryx_links__() for item in link.targets.items() if not link.grid]
        return {
            label: self.clone(target, **kwargs) if kwargs else instance_for(self, target)
            for label, target in targets
        }

    def clone_parents(self, **kwargs: Any) -> list[Any]:
        return list(self.clone_parents_dict(**kwargs).values())

    def clone_parent(self, **kwargs: Any) -> Any:
        return self.clone_parents(**kwargs)[0]


class TaskCache(TaskData):
    """Any value, kept in memory until the kernel stops."""

    _format, _in_memory = "pickle", True


class TaskCachePandas(TaskCache):
    """A frame, kept in memory until the kernel stops."""


class TaskPqPandas(TaskData):
    """A frame, as Parquet. It comes back exactly as it was saved."""

    _format = "parquet"


class TaskCSVPandas(TaskData):
    """A frame, as CSV. Types are read back from the text."""

    _format = "csv"


class TaskCSVGZPandas(TaskData):
    """A frame, as gzipped CSV."""

    _format = "csv.gz"


class TaskExcelPandas(TaskData):
    """Frames, as the sheets of one Excel file."""

    _format = "sheets"


class TaskExcelPandasSingle(TaskData):
    """Frames, each as an Excel file of its own."""

    _format = "xlsx"


class TaskJson(TaskData):
    """Dicts, lists, numbers and text, as JSON."""

    _format = "json"


class TaskPickle(TaskData):
    """Any value that can be pickled."""

    _format = "pickle"


class TaskMarkdown(TaskData):
    """Text, as a Markdown file."""

    _format = "markdown"


class TaskAggregator(TaskData):
    """A group of tasks: those that it requires, or that its `run()` yields. It stores nothing."""

    _format = None

    def _members(self) -> Any:
        return list(self.run()) if inspect.isgeneratorfunction(type(self).run) else self.requires()
