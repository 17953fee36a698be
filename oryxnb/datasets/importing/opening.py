"""Reading a source without importing it, for a summary or a preview."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oryxnb.datasets.importing.joining import Joiner
from oryxnb.datasets.importing.sources import Member, Source
from oryxnb.errors import OryxError
from oryxnb.tables import ReadOptions, Table, TableError, open_table
from oryxnb.tables.table import Draft


@dataclass
class Opener:
    """A URL is downloaded once, into `scratch`. An upload's bytes are there already, as `source`."""

    source: Source
    root: Path
    scratch: Path
    _file: Path | None = None
    _unread: Member | None = None

    @contextmanager
    def open(
        self, options: ReadOptions, progress: Callable[[float], None], draft: Draft | None = None
    ) -> Iterator[Table]:
        if self.source.kind != "folder":
            path, name = self.one_file()
            with open_table(
                path, options, name=name, scratch=self.scratch, progress=progress, draft=draft
            ) as table:
                yield table
            return
        self._unread = None
        with Joiner(self.root, options, self.scratch, progress) as joiner:
            try:
                with self._without_secrets():
                    table = joiner.table(self.source.members(self.root)[0])
            except TableError:
                self._unread = joiner.last_opened
                raise
            yield table

    def one_file(self) -> tuple[Path, str]:
        """The source; or of a folder, the file that could not be read, or else the first."""
        if self.source.kind != "folder":
            if not self._file or self.source.is_local:
                self._file = self._fetched(self.source)
            return self._file, self.source.name
        with self._without_secrets():
            member = self._unread or self.source.members(self.root)[0][0]
        return self._fetched(member.source), member.name

    def _fetched(self, source: Source) -> Path:
        with self._without_secrets():
            return source.fetch(self.root, self.scratch / "source")

    @contextmanager
    def _without_secrets(self) -> Iterator[None]:
        try:
            yield
        except OryxError:
            raise
        except Exception as error:  # each kind of remote storage has errors of its own
            cause = self.source.scrub(f"{type(error).__name__}: {error}")
            raise TableError(f"Can't read {self.source.describe(self.root)}. {cause}") from None
