"""Summaries of tasks' stored outputs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from oryxnb.datasets.digests import digest_of
from oryxnb.datasets.storage.stored import kept_summary
from oryxnb.datasets.summaries.parquet_rows import ParquetRows
from oryxnb.datasets.summaries.profile import profile, profile_table
from oryxnb.datasets.summary import SUMMARY_VERSION, Summary, by_names
from oryxnb.store import Target
from oryxnb.tracking.recorder import unseen

_LARGEST_LOADED = 64 << 20  # bytes of a file: a larger one is read a column at a time


def summarize_output(target: Target, by: Any = None) -> Summary:
    """The summary of what `task.output()` holds. It is computed once, and kept in the store."""

    def compute() -> Summary:
        is_large = target.record and target.record.size > _LARGEST_LOADED
        if is_large and (path := parquet_file_of(target)):
            return profile(ParquetRows(path), by)
        return profile_table(target.load(), by)

    record = target.record
    # The commonest values of an output that lives only in memory must not reach the disk either.
    if record is None or (record.blob is None and not any(output.file for output in record.outputs)):
        return compute()
    key = digest_of([SUMMARY_VERSION, record.digest, target.name, target.format, by_names(by)])
    with unseen():
        return kept_summary(Path(target.storage.location.records, "summaries", f"{key}.json"), compute)


def parquet_file_of(target: Target) -> Path | None:
    """The output's file, if that is Parquet, local and as it was written."""
    record = target.record
    if (
        record is None
        or record.blob is not None
        or target.format != "parquet"
        or target.storage.location.is_remote
    ):
        return None
    with unseen():
        return None if target.storage.lost(record) else Path(target.path)
