"""A dataset as a node of the task graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from oryxnb.tables.slugs import slugify
from oryxnb.tasks import TaskPqPandas
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.registry import note_definition

if TYPE_CHECKING:
    from oryxnb.datasets.dataset import Dataset


class DatasetTask(TaskPqPandas):
    """A dataset's rows. Reading them is what ties the task to the dataset's source."""

    dataset = Parameter()  # keeps the node apart from a task that has the dataset's name
    handle: ClassVar[Dataset]
    ignore_files = "*"  # the dataset itself says when its source has changed

    def run(self) -> None:
        with self.save_file() as path, self.handle.reading() as table:
            table.copy_for_pandas(path)


class _Outcome:
    """Whether this very import failed. An earlier dataset of its name must not then stand in for it."""

    def __init__(self, handle: Dataset) -> None:
        self.handle = handle

    def __oryx_fingerprint__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return "failed" if "failed" in self.handle.__oryx_fingerprint__()[1:] else "imported"


def dataset_task(handle: Dataset) -> type[DatasetTask]:
    members = {"__module__": __name__, "__doc__": f"The dataset {handle.name!r}.", "handle": handle}
    cls = type(slugify(handle.name), (DatasetTask,), {**members, "code_version": _Outcome(handle)})
    note_definition(cls, {})  # in a namespace of its own, or a user's task of this name would replace it
    return cls
