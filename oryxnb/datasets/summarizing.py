"""`summarize`: the one way in to summaries."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from oryxnb.basics import is_url
from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.errors import SummaryError
from oryxnb.datasets.importing.opening import Opener
from oryxnb.datasets.importing.sources import Source
from oryxnb.datasets.library import project_catalog
from oryxnb.datasets.outputs import summarize_output
from oryxnb.datasets.storage.stored import StoredTable
from oryxnb.datasets.summaries.profile import profile_table
from oryxnb.datasets.summary import Summary
from oryxnb.store import Target
from oryxnb.tables import ReadOptions, open_table
from oryxnb.tasks import Task
from oryxnb.tasks.base import is_task_class
from oryxnb.workflow import waits
from oryxnb.workflow.workflow import Workflow


@waits.showing("Summarising")
def summarize(table: Any, by: Any = None, **options: Any) -> Summary:
    """What is in a pandas, polars or Arrow table, a dataset, a file or a task's current output.

    `by` is a column, or a list of them: each group is then summarised too. `options` are for reading a file,
    as in `import_dataset`.
    """
    if isinstance(table, str | os.PathLike) or hasattr(type(table), "read"):
        return _summarize_file(table, by, options)
    if options and isinstance(table, Dataset) and (origin := table.origin()) and origin.can_be_read:
        return _summarize_file(origin.source, by, {**origin.options, **options}, origin.root)
    if options:
        step = (
            f" The source of {table.name!r} is gone, so import it again."
            if isinstance(table, Dataset)
            else ""
        )
        raise SummaryError(
            f"{next(iter(options))}= is for reading files, and this is of type {type(table).__name__}.{step}"
        )
    if isinstance(table, Dataset):
        return table.summary(by)
    if isinstance(table, Task | Workflow) or is_task_class(table):
        table = (table if isinstance(table, Workflow) else Workflow(table)).output()
    if isinstance(table, Target):
        return summarize_output(table, by)
    return profile_table(table, by)


def _summarize_file(source: Any, by: Any, options: dict[str, Any], root: Path | None = None) -> Summary:
    """As a dataset that is not kept, so that a file of any size will do."""
    storage_options = options.pop("storage_options", None)
    reading, root = ReadOptions.of(options), root or project_catalog().root
    if is_url(source):
        source = Source.of_url(source, storage_options)
    elif isinstance(source, str | os.PathLike):
        source = Source.of_file(source, root)
    with tempfile.TemporaryDirectory() as folder:
        stored = StoredTable(Path(folder, "table"))
        opening: Any = partial(open_table, source, reading)
        if isinstance(source, Source):
            opening = partial(Opener(source, root, Path(folder)).open, reading, lambda done: None)
            if source.is_local and source.kind == "folder" and (left_out := source.members(root)[1]):
                stored = replace(stored, source_notes=(source.note_on(left_out),))
        stored.write(opening, lambda stage, done: None)
        return stored.summary(by)
