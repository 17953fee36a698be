"""Importing, finding, listing and deleting a project's datasets."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from oryxnb.basics import is_url, warn_user
from oryxnb.datasets.dataset import Dataset, infos_of, one_line
from oryxnb.datasets.digests import digest_arrow, digest_file
from oryxnb.datasets.errors import DatasetError, NameTakenError, UnknownDatasetError
from oryxnb.datasets.freshness import EVERY_NAME, tracked, version_of
from oryxnb.datasets.importing.imports import Import, key_of
from oryxnb.datasets.importing.sources import Source
from oryxnb.datasets.loading import load_libraries
from oryxnb.datasets.storage.catalog import Catalog, Entry
from oryxnb.datasets.storage.readings import plain_options
from oryxnb.errors import suggest
from oryxnb.store import default_root
from oryxnb.tables import ReadOptions, files
from oryxnb.tables.slugs import slugify
from oryxnb.tracking.recorder import unseen

_NAME = re.compile(r"\w([\w .-]{0,98}\w)?")


class Datasets(list[Dataset]):
    """A list that draws itself."""

    def _repr_html_(self) -> str:
        from oryxnb.views.summary_dataset import datasets_html

        return datasets_html(infos_of(self))

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(one_line, infos_of(self))) + "]"


def import_dataset(
    source: Any,
    name: str | None = None,
    *,
    replace: bool = False,
    storage_options: dict[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Start to import a table, and return at once.

    `source` is a path, an fsspec URL, an open file, or a pandas, polars or Arrow table. A folder or a pattern
    gives one table of all its files. `name` is by default the file's.

    A dataset that already has the name is replaced, once this import has succeeded. A table
    with no rows, or a file with none of that dataset's columns, replaces it only with `replace=True`.

    `options` say what a file does not: `encoding`, `sep`, `quote`, `escape`, `sheet`, `header_row`, `totals`,
    `last_row`, `first_column`, `last_column`, `row_names`, `comments`, `decimal`, `dayfirst`, `latest_year`,
    `epoch`, `missing`, `text` and `format`.
    """
    catalog, reading = project_catalog(), ReadOptions.of(options)
    check_name(name)
    if not isinstance(replace, bool):
        raise DatasetError(f"replace= must be True or False, not {replace!r}.")
    with unseen():
        load_libraries()  # here, since the caller may go on to import them while the import's thread does
        if is_url(source):
            return import_source(catalog, name, Source.of_url(source, storage_options), reading, replace)
        if isinstance(source, str | os.PathLike):
            return import_source(catalog, name, Source.of_file(source, catalog.root), reading, replace)
        if hasattr(type(source), "read"):
            with Import(catalog).abandoned_on_error() as job:
                try:
                    files.copy_stream(
                        source, job.spool, reading.encoding
                    )  # now: the caller may close it next
                except (OSError, ValueError) as error:
                    raise DatasetError(
                        f"Can't read the open file: {error}. Give its path instead."
                    ) from error
                opened = getattr(source, "name", None)
                return start_upload(job, opened if isinstance(opened, str) else "", name, reading, replace)
        if options:
            raise DatasetError(f"{next(iter(options))}= is for reading files. A frame is imported as it is.")
        from oryxnb.datasets.frames import snapshot

        frame = snapshot(source)
        with Import(catalog).abandoned_on_error() as job:
            name = name or f"table_{digest_arrow(frame[0])[:8]}"
            return _handle(catalog, job.start(name, Source("frame", ""), {}, frame, forced=replace))


def start_upload(
    job: Import, filename: str, name: str | None, options: ReadOptions, forced: bool = False
) -> Dataset:
    """Import the bytes that are in the job's spool."""
    source = Source("upload", filename)
    if not name:
        name = (
            _usual_name(job.catalog, source, options, forced)
            if filename
            else f"table_{digest_file(job.spool)[:8]}"
        )
    return _handle(job.catalog, job.start(name, source, plain_options(options), forced=forced))


def get_dataset(name: str) -> Dataset:
    """The dataset with this name or id."""
    return find(project_catalog(), name)


def list_datasets() -> Datasets:
    """Every dataset by name, with any import that is running or has just failed."""
    return list_in(project_catalog())


def delete_dataset(dataset: Dataset | str) -> None:
    """Delete a dataset's stored rows, never its source. Given an import that is not ready, drop just that."""
    (dataset if isinstance(dataset, Dataset) else get_dataset(dataset)).delete()


def project_catalog() -> Catalog:
    return Catalog(Path(os.path.abspath(default_root())))


def find(catalog: Catalog, name: str) -> Dataset:
    with tracked(catalog) as versions:
        catalog.reap()
        by_state = sorted(catalog.named(str(name)), key=lambda record: record.state != "ready")
        record = catalog.get(str(name)) or next(iter(by_state), None)
        if record is None or record.state == "dropped":
            if versions is not None and _NAME.fullmatch(str(name)):  # the task may carry on without it
                versions[name] = version_of(catalog, name)
            known = suggest(str(name), [record.name for record in catalog.current()])
            raise UnknownDatasetError(f"There is no dataset {name!r}.{known or ' Import one first.'}")
        return _handle(catalog, record)


def list_in(catalog: Catalog) -> Datasets:
    with tracked(catalog) as versions:
        catalog.reap()
        if versions is not None:
            versions[EVERY_NAME] = version_of(catalog, EVERY_NAME)
        return Datasets(
            _handle(catalog, record) for record in sorted(catalog.current(), key=lambda r: r.name)
        )


def check_name(name: str | None) -> None:
    if name is not None and not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise DatasetError(
            f"{name!r} can't be a dataset's name. Use up to 100 letters, digits and underscores, "
            "with spaces, points or hyphens between them."
        )


def import_source(
    catalog: Catalog, name: str | None, source: Source, reading: ReadOptions, forced: bool
) -> Dataset:
    name, options = name or _usual_name(catalog, source, reading, forced), plain_options(reading)
    for last in catalog.named(name)[-1:]:
        is_same = last.state == "ready" and last.source == source.for_record() and source.is_local
        is_unchanged = is_same and last.stamp and last.stamp == source.stamp(catalog.root)
        reads_alike = last.key == key_of(last.digest, source, options)
        if is_unchanged and reads_alike and catalog.table(last.key).is_whole():
            if last.unasked:
                catalog.amend(last.id, "ready", unasked=False)
            return _handle(catalog, last)
    with Import(catalog).abandoned_on_error() as job:
        return _handle(catalog, job.start(name, source, options, forced=forced))


def name_for_upload(catalog: Catalog, filename: str, options: ReadOptions) -> str:
    """Nobody sees a warning from a button or a route, so these ask instead."""
    name, free = _names_for(catalog, Source("upload", filename), options)
    if name != free:
        holder = next(record for record in catalog.named(name) if record.state != "failed")
        raise NameTakenError(name, Source.of_record(holder).describe(catalog.root), free)
    return name


def _usual_name(catalog: Catalog, source: Source, options: ReadOptions, forced: bool) -> str:
    name, free = _names_for(catalog, source, options)
    if forced or name == free:
        return name
    warn_user(
        f"The name {name!r} belongs to a dataset from another source, so this one is {free!r}. "
        f"To replace that one, pass name={name!r}."
    )
    return free


def _names_for(catalog: Catalog, source: Source, options: ReadOptions) -> tuple[str, str]:
    """The name from the file's, and the first like it that no dataset from another source has."""
    stem = source.stem(catalog.root)[:60] + ("" if options.sheet is None else f" {options.sheet}"[:30])
    name = free = slugify(stem, "table")[:90]
    number = 1
    while any(_is_from_elsewhere(record, source) for record in catalog.named(free)):
        number += 1
        free = f"{name.rstrip('_')}_{number}"
    return name, free


def _is_from_elsewhere(record: Entry, source: Source) -> bool:
    return record.state != "failed" and not source.is_same_place(Source.of_record(record))


def _handle(catalog: Catalog, record: Entry) -> Dataset:
    return Dataset(catalog, record.id, record.name)
