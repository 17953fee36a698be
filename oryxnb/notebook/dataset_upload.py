"""The upload button. The file comes in pieces, because a kernel's messages have a size limit."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from oryxnb.datasets import Dataset, library
from oryxnb.datasets.importing import Import
from oryxnb.datasets.loading import load_libraries
from oryxnb.errors import OryxError
from oryxnb.notebook.dataset_view import follow
from oryxnb.tables import ReadOptions

_HERE = Path(__file__).parent


class UploadButton(anywidget.AnyWidget):
    _esm = (_HERE / "dataset_upload.js").read_text("utf-8")
    _css = (_HERE / "dataset_upload.css").read_text("utf-8")

    busy = traitlets.Bool(False).tag(sync=True)
    message = traitlets.Unicode("").tag(sync=True)
    choices = traitlets.Dict().tag(sync=True)  # ways to settle an ambiguous file, each a button

    def __init__(self, name: str | None, options: dict[str, Any]) -> None:
        super().__init__()
        library.check_name(name)
        ReadOptions.of(options)
        self.dataset: Dataset | None = None
        self.place = DisplayHandle()
        self._name, self._options, self._catalog = name, options, library.project_catalog()
        self._job: Import | None = None
        self.on_msg(self._hear)

    def __repr__(self) -> str:
        return "An upload button, which needs a running notebook. Or give a path: %oryx import sales.csv"

    def show(self) -> None:
        display(self)
        self.place.display({"text/html": "", "text/plain": ""}, raw=True)

    def _hear(self, _: Any, request: dict[str, Any], buffers: list[memoryview]) -> None:
        try:
            if request["do"] == "begin":
                self._abandon()
                self._job, self.busy, self.message, self.choices = Import(self._catalog), True, "", {}
                self._job.spool.touch()
            elif request["do"] == "cancel":
                self._abandon()
                if self.dataset:
                    self.dataset.cancel()
            elif self._job and request["do"] == "piece":
                with self._job.spool.open("ab") as spool:
                    spool.write(buffers[0])
            elif self._job and request["do"] == "end":
                self._start(self._job, request)
        except (OryxError, OSError) as error:
            self._abandon()
            self.message = str(error)
        self.send({"id": request["id"], "go": self._job is not None})

    def _start(self, job: Import, request: dict[str, Any]) -> None:
        if job.spool.stat().st_size != request["size"]:
            raise OryxError("Part of the file was lost on the way. Upload it again.")
        forced = request["options"].pop("replace", False)
        options = ReadOptions.of({**self._options, **request["options"]})
        load_libraries()  # here, where no cell can be importing them too
        self.dataset = dataset = library.start_upload(job, request["filename"], self._name, options, forced)
        self._job = None
        follow(dataset, self.place, lambda: self._finish(dataset))

    def _finish(self, dataset: Dataset) -> None:
        info = dataset.info()
        if dataset is self.dataset and self._job is None:
            self.message = (
                f"To use it: oryxnb.get_dataset({dataset.name!r})" if info["state"] == "ready" else ""
            )
            self.busy, self.choices = False, info.get("choices", {})

    def _abandon(self) -> None:
        if self._job:
            self._job.abandon()
        self._job, self.busy = None, False
