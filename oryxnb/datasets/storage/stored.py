"""A stored table: a folder with its rows as Parquet, its summary, and what is known about it."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oryxnb.datasets.digests import digest_of
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.loading import load, load_libraries
from oryxnb.datasets.storage.readings import plain_report
from oryxnb.datasets.summary import SUMMARY_VERSION, Summary, by_names, positions_of
from oryxnb.store.location import write_whole

if TYPE_CHECKING:
    import pyarrow as pa

    from oryxnb.tables import Table

SUMMARISED_IN_MEMORY = 128 << 20  # bytes: a smaller table need not be read back

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class StoredTable:
    folder: Path
    source_notes: tuple[str, ...] = ()
    warning: str = ""  # why its rows are out of date

    @property
    def path(self) -> Path:
        return self.folder / "rows.parquet"

    def is_whole(self) -> bool:
        return self.path.is_file() and (self.folder / "about.json").is_file()

    @cached_property
    def about(self) -> dict[str, Any]:
        """`rows`, `schema`, `notes`, the `content` digest, and since format 2 the `reading`."""
        return dict(json.loads((self.folder / "about.json").read_bytes()))

    @property
    def notes(self) -> list[str]:
        return [*self.source_notes, *self.about["notes"]]

    def summary(self, by: Any = None) -> Summary:
        slugs = list(self.about["schema"])
        labels = [entry["label"] for entry in self.about["schema"].values()]
        keys = [slugs[at] for at in positions_of(by_names(by), labels, slugs)]

        def compute() -> Summary:
            load_libraries()
            from oryxnb.datasets.summaries.parquet_rows import ParquetRows
            from oryxnb.datasets.summaries.profile import profile

            summary = profile(ParquetRows(self.path, labels=labels), keys)
            return replace(summary, memory=self.summary().memory) if keys else summary

        return replace(
            kept_summary(self._summary_path(keys), compute), notes=self.notes, warning=self.warning
        )

    def read(self, start: int = 0, count: int | None = None) -> pa.Table:
        """Some or all of the rows. Only the row groups that hold them are read."""
        with load("pyarrow.parquet").ParquetFile(self.path) as file:
            stop = file.metadata.num_rows if count is None else start + count
            wanted, first, before = [], 0, 0
            for at in range(file.num_row_groups):
                after = first + file.metadata.row_group(at).num_rows
                if after <= start:
                    before = after
                elif first < stop:
                    wanted.append(at)
                first = after
            return file.read_row_groups(wanted).slice(start - before, count)

    def copy_for_pandas(self, target: Path) -> None:
        """Write a Parquet file from which plain pandas reads what `to_pandas` gives."""
        from oryxnb.datasets.storage.parquet_files import copy_for_pandas

        copy_for_pandas(self.path, self.summary(), target)

    def write(self, open_with: Callable[..., AbstractContextManager[Table]], progress: Progress) -> None:
        """`open_with` takes a `draft`, as `open_table` does. So most files are written as they are read."""
        from oryxnb.datasets.storage.table_writer import TableWriter, flush

        self.folder.mkdir()
        with ExitStack() as stack:
            writer = stack.enter_context(closing(TableWriter(self.path, SUMMARISED_IN_MEMORY)))
            with open_with(draft=writer.add) as table:
                schema, notes = table.schema, table.notes
                if not schema.names:
                    raise DatasetError("The table has no columns.")
                if not table.is_drafted:
                    writer.close()
                    writer = stack.enter_context(closing(TableWriter(self.path, SUMMARISED_IN_MEMORY)))
                    for batch in table.compact_batches():
                        writer.add(schema, batch)
                        progress("Storing", writer.rows / max(1, table.rows))
            summary, digest = writer.finish(schema, lambda done: progress("Summarising", done))
        content = digest_of([digest, schema.names])
        about = {"rows": summary.rows, "schema": summary.schema, "notes": notes, "content": content}
        about["reading"] = plain_report(table.report)
        self._summary_path([]).write_text(summary.to_json(), "utf-8")
        (self.folder / "about.json").write_text(json.dumps(about), "utf-8")
        flush(self.folder / "about.json")

    def _summary_path(self, keys: list[str]) -> Path:
        return self.folder / f"summary-{SUMMARY_VERSION}{f'-by-{digest_of(keys)}' if keys else ''}.json"


def kept_summary(path: Path, compute: Callable[[], Summary]) -> Summary:
    """The summary in this file, which is computed first if the file is missing or damaged."""
    try:
        return Summary.from_json(path.read_text("utf-8"))
    except (OSError, ValueError, KeyError, TypeError):
        summary = compute()
    with suppress(OSError):  # a full or read-only disk costs only the time to compute it again
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, summary.to_json().encode())
    return summary
