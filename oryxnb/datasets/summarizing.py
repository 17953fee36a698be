"""`summarize`: the one way in to summaries."""

from __future__ import annotations

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.errors import SummaryError
from oryxnb.datasets.held_files import safe_to_open
from oryxnb.datasets.outputs import summarize_output
from oryxnb.datasets.profile import profile_table
from oryxnb.datasets.sources import Source
from oryxnb.datasets.stored import StoredTable
from oryxnb.datasets.summary import Summary
from oryxnb.engine import waits
from oryxnb.engine.targets import is_task_class
from oryxnb.engine.workflow import Workflow
from oryxnb.store import Target
from oryxnb.tables import ReadOptions, TableError, files, open_table
from oryxnb.tasks import Task


@waits.showing("Summarising")
def summarize(table: Any, by: Any = None, **options: Any) -> Summary:
    """What is in a pandas, polars or Arrow table, a dataset, a file or a task's current output.

    `by` is a column, or a list of them: each group is then summarised too. `options` are for reading a file,
    as in `import_dataset`.
    """
    if isinstance(table, str | os.PathLike) or hasattr(type(table), "read"):
        return _summarize_file(table, by, options)
    if options:
        step = f" Pass it to the import of {table.name!r}." if isinstance(table, Dataset) else ""
        raise SummaryError(
            f"{next(iter(options))}= is for reading files, and this is a {type(table).__name__}.{step}"
        )
    if isinstance(table, Dataset):
        return table.summary(by)
    if isinstance(table, Task | Workflow) or is_task_class(table):
        table = (table if isinstance(table, Workflow) else Workflow(table)).output()
    if isinstance(table, Target):
        return summarize_output(table, by)
    return profile_table(table, by)


def _summarize_file(source: Any, by: Any, options: dict[str, Any]) -> Summary:
    """As a dataset that is not kept, so that a file of any size will do."""
    storage_options = options.pop("storage_options", None)
    reading, name = ReadOptions.of(options), files.file_name(source)
    with tempfile.TemporaryDirectory() as folder:
        spare = Path(folder, "source")
        if files.is_url(source):
            source = _download(Source.of_url(source, storage_options), spare)
        elif isinstance(source, str | os.PathLike):
            source = safe_to_open(files.existing_file(source), spare)
        stored = StoredTable(Path(folder, "table"))
        stored.write(partial(open_table, source, reading, name=name), lambda stage, done: None)
        return stored.summary(by)


def _download(source: Source, target: Path) -> Path:
    try:
        return source.fetch(Path(), target)
    except Exception as error:  # each kind of remote storage has errors of its own
        cause = source.scrub(f"{type(error).__name__}: {error}")
    raise TableError(f"Can't read {source.location}. {cause}")  # outside, so as not to carry the URL along
