"""`Dataset`: a handle on an import, and through it on the current table of that name."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oryxnb.datasets.errors import (
    DatasetError,
    DatasetNotesWarning,
    StaleDatasetWarning,
    UnknownDatasetError,
    warn,
)
from oryxnb.datasets.freshness import current_digest, refreshed, settled, tracked, version_of
from oryxnb.datasets.importing.imports import CANCELLED, running
from oryxnb.datasets.importing.sources import Source
from oryxnb.datasets.storage.catalog import Catalog, Entry
from oryxnb.datasets.storage.stored import StoredTable
from oryxnb.datasets.summary import Summary
from oryxnb.tracking.recorder import CHANGED_MEANWHILE, recorders, unseen
from oryxnb.workflow import waits

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_told: set[str] = set()  # imports that nobody asked for, whose notes this process has shown


@dataclass(frozen=True)
class Origin:
    source: Source
    options: dict[str, Any]
    root: Path

    @property
    def can_be_read(self) -> bool:
        return not self.source.is_gone(self.root)


class Dataset:
    """An imported table. Get one from `import_dataset` or `get_dataset`.

    Whatever reads it waits for the import, follows a later import of the same name, and first imports the
    source again if that has changed.
    """

    def __init__(self, catalog: Catalog, id: str, name: str) -> None:
        self._catalog, self.id, self.name = catalog, id, name

    @property
    def state(self) -> str:
        """`pending`, then `ready` or `failed`; or `deleted`."""
        record = self._record()
        return record.state if record else "deleted"

    @property
    def error(self) -> str | None:
        """Why the import failed."""
        record = self._record()
        return record.error if record else None

    @waits.showing("Importing")
    def wait(self, timeout: float | None = None) -> Dataset:
        """Return the dataset once it is ready. Raises if the import failed, or after `timeout` seconds."""
        self._ready(timeout)
        return self

    def cancel(self) -> None:
        """Stop this import, or any that would replace this dataset. The rows that are ready stay."""
        with unseen():
            own = self._record()
            for record in self._catalog.named(self.name):
                if own and (own.state == "ready" or own.id == record.id):
                    self._catalog.amend(record.id, "pending", state="failed", error=CANCELLED)

    def delete(self) -> None:
        """Delete the stored rows, never the source. If this import is not ready, drop just the import."""
        with unseen():
            record = self._record()
            if record and record.state == "ready":
                self._catalog.remove(self.name)
            elif record:  # it keeps a row, or its handle would come to stand for the ready dataset
                self._catalog.amend(record.id, record.state, state="dropped")

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        """By slug: each column's `label`, `olap_type`, `simpletype` and `cardinality`."""
        with self.reading() as table:
            return dict(table.about["schema"])

    @property
    def notes(self) -> list[str]:
        """What the import skipped or decided."""
        with self.reading(tells_notes=False) as table:
            return table.notes

    @property
    def rows(self) -> int:
        with self.reading() as table:
            return int(table.about["rows"])

    @property
    def path(self) -> Path:
        """The Parquet file, for other tools to read."""
        with self.reading() as table:
            path = table.path
        return _lent(path)

    def current_path(self) -> Path:
        """As `path`, but it fails rather than give the rows of an earlier source."""
        with self.reading(must_be_current=True) as table:
            path = table.path
        return _lent(path)

    def summary(self, by: Any = None) -> Summary:
        """Computed once for each `by`, and kept."""
        with waits.showing("Summarising"), self.reading() as table:
            summary = table.summary(by)
        is_said = summary.warning or recorders()  # a task's result must not depend on other imports
        return summary if is_said else replace(summary, warning=self.info().get("warning", ""))

    def to_arrow(self, slugs: bool = False) -> pa.Table:
        with waits.showing("Loading"), self.reading() as table:
            rows = table.read()
            return rows.rename_columns(list(table.about["schema"])) if slugs else rows

    def to_pandas(self, slugs: bool = False) -> pd.DataFrame:
        from oryxnb.datasets.frames import to_pandas

        with waits.showing("Loading"), self.reading() as table:
            frame = to_pandas(table.read())
            return frame.set_axis(list(table.about["schema"]), axis=1) if slugs else frame

    def head(self, rows: int = 5) -> pd.DataFrame:
        """The first rows, without loading the rest."""
        from oryxnb.datasets.frames import to_pandas

        with self.reading() as table:
            return to_pandas(table.read(0, max(0, rows)))

    def info(self) -> dict[str, Any]:
        """How things stand, as plain data. It neither waits nor imports."""
        record = self._record()
        if record is None:
            return {"id": self.id, "name": self.name, "state": "deleted"}
        info = describe(self._catalog, record)
        with unseen():
            last = [record, *self._catalog.named(self.name)][-1]
        if record.state == "ready" and last.number > record.number and last.error != CANCELLED:
            info["replacement"] = describe(self._catalog, last)
            cause = f"A later import failed. {last.error}" if last.error else "A later import is running."
            info["warning"] = f"{cause} {_as_imported(record)}"
        elif info.get("source_changed"):
            info["warning"] = f"The source has changed. {_as_imported(record)}"
        return info

    def origin(self) -> Origin | None:
        """What was imported, and how."""
        record = self._record()
        return Origin(Source.of_record(record), record.options, self._catalog.root) if record else None

    def stored(self) -> StoredTable | None:
        """The table as it was last imported, if it is ready. It neither waits nor imports."""
        record = self._record()
        return self._catalog.table_of(record) if record and record.state == "ready" else None

    @contextmanager
    def reading(self, must_be_current: bool = False, tells_notes: bool = True) -> Iterator[StoredTable]:
        """The current table. A task that is running comes to depend on it."""
        tasks = recorders()
        with tracked(self._catalog) as versions:
            if versions is not None:  # it stays so if the task catches an error below
                versions[self.name] = CHANGED_MEANWHILE
            record, warning = self._ready(), ""
            try:
                record = refreshed(self._catalog, record)
            except DatasetError as error:
                if must_be_current or versions is not None or not self._catalog.table(record.key).is_whole():
                    raise
                warning = f"{error} {_as_imported(record)}"
                warn(warning, StaleDatasetWarning, stacklevel=4)
            if versions is not None:
                versions[self.name] = record.key
            try:
                table = self._catalog.table_of(record, warning)
                is_due = tells_notes and record.unasked and record.id not in _told
                if is_due and (notes := _news(table.notes, record.old_notes)):
                    if all(task.echo for task in tasks):  # or only a background task's log gets them
                        _told.add(record.id)
                    lead = f"{self.name!r} was imported again from its source, with these notes:"
                    if old := len(table.notes) - len(notes):
                        notes.append(f"Its .notes have {old} more, as before.")
                    warn("\n  ".join([lead, *notes]), DatasetNotesWarning)
                yield table
            except (OSError, ValueError) as error:
                from pyarrow import ArrowInvalid

                if not isinstance(error, OSError | ArrowInvalid):
                    raise
                raise DatasetError(
                    f"Can't read the stored rows of {self.name!r}: {error}. "
                    "Try again, or else delete the dataset and import it again."
                ) from error

    def _record(self) -> Entry | None:
        with unseen():
            own = self._catalog.get(self.id)
            if own and own.state == "pending" and own.id not in running:
                self._catalog.reap()
                own = self._catalog.get(self.id)
            if own and own.state != "replaced":
                return None if own.state == "dropped" else own
            return next(
                (record for record in self._catalog.named(self.name) if record.state != "failed"), None
            )

    def _ready(self, timeout: float | None = None) -> Entry:
        with unseen():
            record = settled(self._catalog, self.name, timeout)
            if job := running.get(self.id):
                job.finished.wait(timeout)  # it has failed or been overtaken, and is clearing up
            if (state := self.state) == "failed":
                kept = f" The earlier dataset is whole, under the name {self.name!r}." if record else ""
                raise DatasetError(f"{self.error}{kept}")
            if record is None or state == "deleted":
                raise UnknownDatasetError(f"The dataset {self.name!r} has been deleted. Import it again.")
            return record

    def __oryx_fingerprint__(self) -> tuple[str, str]:
        version = version_of(self._catalog, self.name)
        return self.name, "failed" if self.state == "failed" else version

    def __oryx_task__(self) -> Any:
        return _task_class(self._catalog, self.id, self.name)(dataset=self.name)

    def _ipython_display_(self) -> None:
        # By name: only IPython calls this, and nothing else in this layer may need Jupyter.
        importlib.import_module("oryxnb.notebook.datasets.view").show_dataset(self)

    def __repr__(self) -> str:
        return one_line(self.info())

    def _repr_html_(self) -> str:
        from oryxnb.views.summary_dataset import dataset_html

        info, table = self.info(), self.stored()
        return dataset_html(info, table.summary() if table and "rows" in info else None)


@cache
def _task_class(catalog: Catalog, id: str, name: str) -> Any:
    """All handles on one import are one node."""
    from oryxnb.datasets.nodes import dataset_task

    return dataset_task(Dataset(catalog, id, name))


def _lent(path: Path) -> Path:
    for task in recorders():
        task.wrote(str(path))  # the dataset counts already, so the file is no input of its own
    return path


def _news(notes: list[str], old: list[str]) -> list[str]:
    """A note on all files starts with their names, once a file comes that it is not about."""
    return [note for note in notes if note not in old and note.partition(": ")[2] not in old]


def _as_imported(record: Entry) -> str:
    when = record.started[:16].replace("T", " at ")
    return f"These are the rows of {record.name!r} as imported on {when} UTC."


def one_line(info: dict[str, Any]) -> str:
    remark = info.get("error") or info.get("warning", "")
    size = f", {info['rows']:,} rows × {len(info['schema']):,} columns" if "rows" in info else ""
    if notes := len(info.get("notes", ())):
        size += f", {notes} note{'s' * (notes > 1)}"
    return f"<Dataset {info['name']!r}: {info['state']}{size}{remark and ': '}{remark}>"


def infos_of(datasets: list[Dataset]) -> list[dict[str, Any]]:
    """Each one's `info()`, with one look at the catalog for all that are ready."""
    with unseen():
        catalogs = {dataset._catalog for dataset in datasets}
        ready = {record.id: record for each in catalogs for record in each.current("state = 'ready'")}
    return [describe(each._catalog, ready[each.id]) if each.id in ready else each.info() for each in datasets]


def describe(catalog: Catalog, record: Entry) -> dict[str, Any]:
    source = Source.of_record(record)
    info: dict[str, Any] = {"id": record.id, "name": record.name, "state": record.state}
    info.update(source=source.describe(catalog.root), started=record.started)
    if record.state == "failed":
        info.update(error=record.error, choices=record.choices, options=record.doubted)
    elif record.state == "pending" and (job := running.get(record.id)):
        info["progress"] = {"stage": job.stage, "done": round(job.done, 3)}
    elif record.state == "ready" and (table := catalog.table_of(record)).is_whole():
        info.update(rows=table.about["rows"], schema=table.about["schema"], notes=table.notes)
        if source.is_local:  # asking after a URL could take long
            try:
                info["source_changed"] = current_digest(catalog, record) != record.digest
            except DatasetError:
                info["source_changed"] = True
    return info
