"""A query among a notebook's names: run at once, or made a task."""

from __future__ import annotations

import keyword
import sys
from collections.abc import Callable
from typing import Any, ClassVar

import pandas as pd

from oryxnb.datasets import library
from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.sql.query import Query, QueryError
from oryxnb.errors import GraphError, suggest
from oryxnb.store import Target
from oryxnb.tables.slugs import slugify
from oryxnb.tasks import TaskPqPandas
from oryxnb.tasks.base import Task
from oryxnb.tasks.registry import note_definition, task_named
from oryxnb.tasks.spec import Link, forget_specs
from oryxnb.tasks.wiring import instance_for
from oryxnb.tracking.recorder import unseen
from oryxnb.workflow import waits
from oryxnb.workflow.workflow import Workflow


def run_sql(text: str, namespace: dict[str, Any], workflow_of: Callable[[Any], Workflow]) -> Any:
    """The query's result. The tasks that it names are run first, if they need to be."""
    scope = _Scope(Query(text), namespace)
    if scope.query.lists_tables:
        return scope.listing()
    tables = scope.frames()
    for name, source in scope.sources().items():
        if not isinstance(source, Dataset):
            flow = source if isinstance(source, Workflow) else workflow_of(source)
            flow.run()
            source = _one_output(name, flow.output())
        tables[name] = source
    try:
        with waits.showing("Running the query"):
            return scope.query.run(tables, {name: scope.variable(name) for name in scope.query.variables})
    except QueryError as error:
        if error.absent_table:
            raise scope.unknown(error.absent_table) from None
        raise


def sql_task(name: str, text: str, namespace: dict[str, Any]) -> type[SqlTask]:
    """Make a query the task `name`, in the namespace."""
    if not name.isidentifier() or keyword.iskeyword(name):
        raise GraphError(f"{name!r} can't name a task. Use a Python name, as in: %%oryx sql by_region")
    scope = _Scope(Query(text), namespace)
    if scope.query.lists_tables:
        raise GraphError("A list of tables can't be a task. Leave out the name: %%oryx sql")
    if name.lower() in map(str.lower, scope.query.tables):
        raise GraphError(f"The query reads {name}, so it can't be called {name} too. Choose another name.")
    members: dict[str, Any] = {
        "__module__": namespace.get("__name__", "__main__"),
        "_wiring": scope,
        "query": text.strip(),
    }
    members |= {f"table {table}": _Current(scope, "table", table) for table in scope.query.tables}
    members |= {f"${variable}": _Current(scope, "variable", variable) for variable in scope.query.variables}
    cls = type(name, (SqlTask,), members)
    note_definition(cls, namespace)
    forget_specs()
    namespace[name] = cls
    return cls


class SqlTask(TaskPqPandas):
    """The tasks and datasets that the query names are its inputs. Frames and variables are its members."""

    query: ClassVar[str]
    _wiring: ClassVar[_Scope]  # a worker does not get this

    @classmethod
    def __oryx_links__(cls) -> list[Link]:
        return [Link(cls._wiring.tasks(), named=True)] if hasattr(cls, "_wiring") else []

    def requires(self) -> Any:
        return {name: instance_for(self, target) for name, target in self._wiring.tasks().items()}

    def run(self) -> None:
        query, inputs = Query(self.query), self.input()
        tables = {name: _one_output(name, output) for name, output in inputs.items()}
        for name in query.tables:
            # A dataset is read from its own file, where dates are still dates.
            if (value := getattr(self, f"table {name}").get()) is not None:
                tables[name] = value
        self.save(query.run(tables, {name: getattr(self, f"${name}").get() for name in query.variables}))


class _Scope:
    """What the names in a query stand for. They are looked up late, so that the newest definition wins."""

    def __init__(self, query: Query, namespace: dict[str, Any]) -> None:
        self.query, self.namespace = query, namespace

    def sources(self) -> dict[str, Any]:
        """Tasks, workflows and datasets."""
        values = {name: self._look_up(name) for name in self.query.tables}
        found = {name: _dataset_called(name) if value is None else value for name, value in values.items()}
        return {name: value for name, value in found.items() if _is_source(value)}

    def tasks(self) -> dict[str, Any]:
        return {
            name: each.get_task() if isinstance(each, Workflow) else each
            for name, each in self.sources().items()
        }

    def frames(self) -> dict[str, Any]:
        sources = self.sources()
        return {
            name: value
            for name in self.query.tables
            if name not in sources and (value := self._look_up(name)) is not None
        }

    def variable(self, name: str) -> Any:
        if name not in self.namespace:
            raise QueryError(f"The query uses ${name}, and there is no variable {name!r}. Define it first.")
        return self.namespace[name]

    def unknown(self, name: str) -> QueryError:
        return QueryError(f"There is no dataset, task or frame {name!r}.{suggest(name, self._kinds())}")

    def listing(self) -> pd.DataFrame:
        return pd.DataFrame(sorted(self._kinds().items()), columns=["name", "kind"])

    def _kinds(self) -> dict[str, str]:
        """Of all that a query could name."""
        kinds = {dataset.name: "dataset" for dataset in library.list_datasets() if dataset.state != "failed"}
        for name in list(self.namespace):
            if name[0] != "_" and _is_table(value := self._meaning(name)):
                kinds[name] = (
                    "dataset" if isinstance(value, Dataset) else "task" if _is_source(value) else "frame"
                )
        return kinds

    def _look_up(self, name: str) -> Any:
        """SQL ignores case, so `FROM delays` finds the task Delays."""
        names = [name, *(each for each in list(self.namespace) if each.lower() == name.lower())]
        return next(filter(_is_table, map(self._meaning, names)), None)

    def _meaning(self, name: str) -> Any:
        """A task stays one after `raw = %oryx load raw` has given its name to its output."""
        task = task_named(name, self.namespace)
        is_a_definition = isinstance(task, type)  # a dataset's handle is only a variable
        return task if is_a_definition else self.namespace.get(name)


class _Current:
    """Whatever a name in the query holds now. It is the task's member, so that the fingerprint follows it."""

    def __init__(self, scope: _Scope, kind: str, name: str) -> None:
        self.scope, self.kind, self.name = scope, kind, name

    def get(self) -> Any:
        if self.kind == "variable":
            return self.scope.variable(self.name)
        source = self.scope.sources().get(self.name)
        return source if isinstance(source, Dataset) else self.scope.frames().get(self.name)

    def __oryx_fingerprint__(self) -> Any:
        if self.kind == "variable":
            return self.name in self.scope.namespace, self.scope.namespace.get(self.name)
        return self.scope.frames().get(self.name)  # a dataset counts as an input

    def __reduce__(self) -> Any:
        return _Fixed, (self.get(),)  # a worker gets the value, not the whole notebook


class _Fixed:
    def __init__(self, value: Any) -> None:
        self.value = value

    def get(self) -> Any:
        return self.value


def _one_output(name: str, output: Any) -> Target:
    if not isinstance(output, Target):
        raise QueryError(f"{name} has several outputs, so it is not one table. Add a task that picks one.")
    return output


def _dataset_called(name: str) -> Dataset | None:
    with unseen():
        names = sorted({record.name for record in library.project_catalog().current()})
        found = [each for each in names if each == name] or [
            each for each in names if slugify(each) == slugify(name)
        ]
        return library.get_dataset(found[0]) if found else None


def _is_source(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, Task)
    return isinstance(value, Task | Workflow) or hasattr(type(value), "__oryx_task__")


def _is_table(value: Any) -> bool:
    polars = sys.modules.get("polars")
    is_other_frame = isinstance(value, pd.Series) or (polars and isinstance(value, polars.LazyFrame))
    return bool(_is_source(value) or is_other_frame or hasattr(type(value), "__arrow_c_stream__"))
