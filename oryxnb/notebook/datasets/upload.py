"""A file from the upload button. It comes in pieces, because a kernel's messages have a size limit."""

from __future__ import annotations

from oryxnb.datasets import DatasetError
from oryxnb.datasets.storage.catalog import Catalog


class Upload:
    """Its bytes are the file `source` in a workspace, which a later process clears away if this one dies."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.workspace = catalog, catalog.open_workspace()
        self.path = self.workspace.folder / "source"
        self.path.touch()

    def add(self, piece: memoryview) -> None:
        with self.path.open("ab") as file:
            file.write(piece)

    def check(self, size: int) -> None:
        if self.path.stat().st_size != size:
            raise DatasetError("Part of the file was lost on the way. Upload it again.")

    def discard(self) -> None:
        self.catalog.close_workspace(self.workspace)
