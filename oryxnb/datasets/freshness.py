"""Keeps a dataset in step with its source, and tells a running task which version of it the task read."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oryxnb.datasets.digests import digest_of
from oryxnb.datasets.errors import DatasetError, UnknownDatasetError
from oryxnb.datasets.importing.imports import Import, key_of, running
from oryxnb.datasets.importing.sources import Source
from oryxnb.datasets.storage.catalog import Catalog, Entry
from oryxnb.datasets.storage.parts import digest_of_files, load_parts
from oryxnb.fingerprint.files import MISSING
from oryxnb.tracking.recorder import CHANGED_MEANWHILE, recorders, unseen

EVERY_NAME = ""
_POLL_SECONDS = 0.05


def settled(catalog: Catalog, name: str, timeout: float | None = None) -> Entry | None:
    """The ready record of a name, once no later import of that name is running."""
    deadline = None if timeout is None else time.monotonic() + timeout
    while True:
        last = next((record for record in reversed(catalog.named(name)) if record.state != "failed"), None)
        job = running.get(last.id) if last else None
        if last is None or (last.state == "ready" and job is None):
            return last
        if deadline is not None and time.monotonic() > deadline:
            raise DatasetError(
                f"{name!r} is still being imported after {timeout} s. Wait again, or cancel()."
            )
        if job:
            job.finished.wait(_POLL_SECONDS)
        else:  # it runs in another process, if that is still alive
            time.sleep(_POLL_SECONDS)
            catalog.reap()


def current_key(catalog: Catalog, record: Entry) -> str:
    """The key that importing the source now would give, found without importing it."""
    source = Source.of_record(record)
    if source.is_gone(catalog.root):
        return record.key
    return key_of(current_digest(catalog, record), source, record.options)


def current_digest(catalog: Catalog, record: Entry) -> str:
    source, root = Source.of_record(record), catalog.root
    if source.is_gone(root):
        return record.digest
    try:
        stamp = source.stamp(root)
        if stamp and stamp == record.stamp:
            digest = record.digest
        elif source.kind == "folder":
            digest = _digest_of_folder(catalog, record, source)
        else:
            digest = source.digest(root, stamp)
    except DatasetError:
        raise
    except Exception as error:  # each kind of remote storage has errors of its own
        cause = source.scrub(f"{type(error).__name__}: {error}")
        raise DatasetError(f"Can't tell whether {source.describe(root)} has changed. {cause}") from None
    if digest == record.digest and stamp and stamp != record.stamp:
        catalog.amend(record.id, "ready", stamp=stamp)
    return digest


def _digest_of_folder(catalog: Catalog, record: Entry, source: Source) -> str:
    parts, digests = load_parts(catalog.table(record.key).folder), {}
    for member in source.members(catalog.root)[0]:
        part = parts.get(member.name)
        if part and member.stamp and part.stamp == member.stamp:
            digests[member.name] = part.digest
        else:
            digests[member.name] = member.source.digest(catalog.root, member.stamp)
    return digest_of_files(digests)


def refreshed(catalog: Catalog, record: Entry) -> Entry:
    """The record itself, or that of a new import if its source has changed."""
    source = Source.of_record(record)
    is_current = current_key(catalog, record) == record.key and catalog.table(record.key).is_whole()
    catalog.forget_unasked_failures(record.name)
    if is_current:
        return record
    if source.is_gone(catalog.root):
        raise DatasetError(f"The stored rows of {record.name!r} have been removed. Import it again.")
    with Import(catalog).abandoned_on_error() as job:
        job.start(record.name, source, record.options, unasked=True)
    job.finished.wait()
    if job.error:
        is_upgrade = record.key != key_of(record.digest, source, record.options)
        cause = "was last read by an earlier oryxnb" if is_upgrade else "has changed"
        raise DatasetError(f"The source of {record.name!r} {cause}. {job.error}")
    if (newest := settled(catalog, record.name)) is None:
        raise UnknownDatasetError(f"The dataset {record.name!r} has been deleted. Import it again.")
    return newest


def version_of(catalog: Catalog, name: str) -> str:
    """What stands for a dataset in a task's key. The same bytes, read the same way, give the same version."""
    with unseen():
        if name == EVERY_NAME:
            names = sorted({record.name for record in catalog.current()})
            return digest_of([(each, version_of(catalog, each)) for each in names])
        record = settled(catalog, name)
        try:
            return current_key(catalog, record) if record else MISSING
        except DatasetError:
            return "unreachable"  # no result has this version: the task runs, and meets the error itself


@contextmanager
def tracked(catalog: Catalog) -> Iterator[dict[str, str] | None]:
    """Hide the block's own reads from a running task, and record instead the versions, by name, that it puts
    in the dict. Outside a task there is no dict."""
    tasks, versions = recorders(), dict[str, str]()
    try:
        with unseen():
            yield versions if tasks else None
    finally:
        inside = catalog.root.is_relative_to(Path.cwd())
        root = Path(os.path.relpath(catalog.root)).as_posix() if inside else str(catalog.root)
        for task in tasks:
            for name, version in versions.items():
                read = f"dataset:{root}/{name}"
                if task.reads.setdefault(read, version) != version:
                    task.reads[read] = CHANGED_MEANWHILE


def state_of_read(subject: str) -> str:
    """What the engine compares with a read that `tracked` recorded."""
    root, _, name = subject.rpartition("/")
    return version_of(Catalog(Path(os.path.abspath(root))), name)


def state_under_first_reader(subject: str) -> str | None:
    """The state that a format 1 record has for this read, if the source is still as it was."""
    root, _, name = subject.rpartition("/")
    catalog = Catalog(Path(os.path.abspath(root)))
    with suppress(DatasetError):
        if record := settled(catalog, name):
            return key_of(current_digest(catalog, record), Source.of_record(record), record.options, reader=1)
    return None
