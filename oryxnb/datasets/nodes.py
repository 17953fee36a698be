"""Datasets and SQL queries as nodes of the task graph."""

from __future__ import annotations

import keyword
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

from oryxnb.datasets import library
from oryxnb.datasets.catalog import Catalog
from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.schema import slugify
from oryxnb.datasets.sql import Query, QueryError
from oryxnb.errors import GraphError, suggest
from oryxnb.fingerprint.recorder import unseen
from oryxnb.store import Target
from oryxnb.tasks import TaskPqPandas
from oryxnb.tasks.base import Task
from oryxnb.tasks.definitions import note_definition
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.spec import Link, forget_specs
from oryxnb.tasks.wiring import instance_for


class DatasetTask(TaskPqPandas):
    """A dataset's rows. Reading them is what ties the task to the dataset's source."""

    dataset = Parameter()  # keeps the node apart from a task that has the dataset's name
    handle: ClassVar[Dataset]

    def run(self) -> None:
        with self.save_file() as path, self.handle.reading() as table:
            table.copy_for_pandas(path)


@cache
def dataset_task(catalog: Catalog, id: str, name: str) -> type[DatasetTask]:
    members = {
        "__module__": __name__,
        "handle": Dataset(catalog, id, name),
        "__doc__": f"The dataset {name!r}.",
    }
    return type(slugify(name), (DatasetTask,), members)


class Scope:
    """What the names in a query stand for. They are looked up late, so that the newest definition wins."""

    def __init__(self, text: str, namespace: dict[str, Any], own_name: str | None = None) -> None:
        self.query, self.namespace, self.own_name = Query(text), namespace, own_name
        self._tasks: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the values that the query needs, not the whole notebook."""
        return {**vars(self), "namespace": {**self.frames(), **self.variables()}, "_tasks": self.tasks()}

    def tasks(self) -> dict[str, Any]:
        """Tasks and datasets. A task stays one after `raw = %oryx load raw` has put a frame in its name."""
        for name in self.query.tables:
            value = self._look_up(name)
            if _is_task(value):
                self._tasks[name] = value
            elif not _is_frame(value) and name not in self._tasks and (dataset := _dataset_called(name)):
                self._tasks[name] = dataset
        return {name: self._tasks[name] for name in self.query.tables if name in self._tasks}

    def frames(self) -> dict[str, Any]:
        tasks = self.tasks()
        return {
            name: value
            for name in self.query.tables
            if name not in tasks and _is_frame(value := self._look_up(name))
        }

    def variables(self) -> dict[str, Any]:
        for name in self.query.variables:
            if name not in self.namespace:
                raise QueryError(
                    f"The query uses ${name}, and there is no variable {name!r}. Define it first."
                )
        return {name: self.namespace[name] for name in self.query.variables}

    def run(self, output_of: Callable[[str, Any], Any]) -> Any:
        tables = self.frames()
        for name, task in self.tasks().items():
            tables[name] = task if isinstance(task, Dataset) else _one_output(name, output_of(name, task))
        try:
            return self.query.run(tables, self.variables())
        except QueryError as error:
            for name in self.query.tables:
                if name not in tables and f"Table with name {name} does not exist" in str(error):
                    raise self._unknown(name) from None
            raise

    def _look_up(self, name: str) -> Any:
        """SQL ignores case, so `FROM delays` finds the task Delays."""
        names = [name, *(each for each in list(self.namespace) if each.lower() == name.lower())]
        values = (self.namespace.get(each) for each in names if each != self.own_name)
        return next((value for value in values if _is_task(value) or _is_frame(value)), None)

    def _unknown(self, name: str) -> QueryError:
        known = [
            each
            for each, value in list(self.namespace.items())
            if each[0] != "_" and (_is_task(value) or _is_frame(value))
        ]
        known += [dataset.name for dataset in library.list_datasets()]
        return QueryError(f"There is no dataset, task or frame {name!r}.{suggest(name, known)}")


class _Current:
    """Stands in a task's fingerprint for whatever a name in the query holds now."""

    def __init__(self, scope: Scope, name: str) -> None:
        self.scope, self.name = scope, name

    def __oryx_fingerprint__(self) -> Any:
        scope = self.scope
        return (
            scope.namespace.get(self.name[1:]) if self.name.startswith("$") else scope.frames().get(self.name)
        )


class SqlTask(TaskPqPandas):
    """What `%%oryx sql NAME` makes. The tasks and datasets that the query names are its inputs."""

    _wiring: ClassVar[Scope]

    @classmethod
    def _all_links(cls) -> list[Link]:
        return [Link(cls._wiring.tasks(), named=True)] if hasattr(cls, "_wiring") else []

    def requires(self) -> Any:
        return {name: instance_for(self, target) for name, target in self._wiring.tasks().items()}

    def run(self) -> None:
        inputs = self.input()
        self.save(self._wiring.run(lambda name, task: inputs[name]))


def sql_task(name: str, text: str, namespace: dict[str, Any]) -> type[SqlTask]:
    """Make a query the task `name`, in the namespace."""
    if not name.isidentifier() or keyword.iskeyword(name):
        raise GraphError(f"{name!r} can't name a task. Use a Python name, as in: %%oryx sql by_region")
    scope = Scope(text, namespace, name)
    if name.lower() in map(str.lower, scope.query.tables):
        raise GraphError(f"The query reads {name}, so it can't be called {name} too. Choose another name.")
    members = {
        "__module__": namespace.get("__name__", "__main__"),
        "__doc__": text,
        "_wiring": scope,
        "query": text.strip(),
    }
    for each in [*scope.query.tables, *(f"${variable}" for variable in scope.query.variables)]:
        members[each if each[0] == "$" else f"table {each}"] = _Current(scope, each)
    cls = type(name, (SqlTask,), members)
    note_definition(cls, namespace)
    forget_specs()
    namespace[name] = cls
    return cls


def _one_output(name: str, output: Any) -> Target:
    if not isinstance(output, Target):
        raise QueryError(f"{name} has several outputs, so it is not one table. Add a task that picks one.")
    return output


def _dataset_called(name: str) -> Dataset | None:
    with unseen():
        names = {record.name for record in library.project_catalog().current()}
        found = (
            name
            if name in names
            else min((each for each in names if slugify(each) == slugify(name)), default=None)
        )
        return library.get_dataset(found) if found else None


def _is_task(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, Task)
    return isinstance(value, Task) or hasattr(type(value), "__oryx_task__")


def _is_frame(value: Any) -> bool:
    libraries = [sys.modules[name] for name in ("pandas", "polars") if name in sys.modules]
    is_series = any(isinstance(value, library.Series) for library in libraries)
    return is_series or hasattr(type(value), "__arrow_c_stream__")
