"""The widget behind the upload button and the preview: choose a file, see how it reads, import it.

All that it shows is in its traits, so a reloaded page shows the same. Slow work runs in a thread of its own,
and a newer request stops an older reading.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anywidget
import traitlets

from oryxnb.cli.dataset_import import bind
from oryxnb.datasets import Dataset, library
from oryxnb.datasets.dataset import Origin
from oryxnb.datasets.errors import NameTakenError
from oryxnb.datasets.importing.imports import Import
from oryxnb.datasets.importing.opening import Opener
from oryxnb.datasets.importing.preview import Preview, first_lines, preview_of_source, preview_of_stored
from oryxnb.datasets.importing.sources import Source
from oryxnb.datasets.storage.catalog import Catalog, Workspace
from oryxnb.datasets.storage.readings import plain_options
from oryxnb.errors import OryxError
from oryxnb.notebook.datasets.code import code_for
from oryxnb.notebook.datasets.preview import has_lines, preview_data
from oryxnb.notebook.datasets.upload import Upload
from oryxnb.notebook.datasets.view import bundles_of, is_in_doubt
from oryxnb.notebook.saved import static
from oryxnb.tables import ReadOptions
from oryxnb.views.summary_dataset import dataset_html


class _Overtaken(BaseException):
    """Stops a job from within a reader, which must not take it for a fault of the file."""


class ImportPanel(anywidget.AnyWidget):
    _esm = static("shared.js", "dataset_preview.js", "dataset_panel.js")
    _css = static("dataset_panel.css")

    own_id = traitlets.Unicode().tag(sync=True)
    takes_uploads = traitlets.Bool().tag(sync=True)
    stand_in = traitlets.Unicode().tag(sync=True)  # the CSS class of the output that this one hides
    working = traitlets.Unicode().tag(sync=True)  # "reading", "importing" or nothing
    problem = traitlets.Unicode().tag(sync=True)
    title = traitlets.Unicode().tag(sync=True)
    preview: Any = traitlets.Dict().tag(sync=True)  # empty while it is closed
    lines: Any = traitlets.List(None, allow_none=True).tag(sync=True)
    question = traitlets.Unicode().tag(sync=True)
    actions: Any = traitlets.List().tag(sync=True)  # buttons: each is a label and a request
    code: Any = traitlets.Dict().tag(sync=True)
    hint = traitlets.Unicode().tag(sync=True)
    result = traitlets.Unicode().tag(sync=True)  # HTML

    def __init__(self, namespace: dict[str, Any], stand_in: str, on_result: Callable[[Any], None]) -> None:
        super().__init__(stand_in=stand_in, lines=None)
        self.own_id = self.model_id
        self._namespace, self._on_result = namespace, on_result
        self._catalog = library.project_catalog()
        self._given: tuple[str | None, dict[str, Any], bool] = None, {}, False  # to each upload
        self._upload: Upload | None = None  # while it arrives
        self._workspace: Workspace | None = None
        self._opener: Opener | None = None
        self._name: str | None = None
        self._options: dict[str, Any] = {}
        self._dataset: Dataset | None = None
        self._failures: list[Dataset] = []
        self._reading: dict[str, Any] = {}
        self._wants_lines = False
        self._turn, self._jobs = 0, ThreadPoolExecutor(1, "oryxnb preview")
        self.on_msg(self._hear)

    def __repr__(self) -> str:
        return "Run this cell to use its buttons."  # all that is left of it in a notebook that is not trusted

    def offer_upload(self, name: str | None, options: dict[str, Any], forced: bool) -> None:
        self._given, self.takes_uploads = (name, options, forced), True

    def look_at(self, dataset: Dataset, origin: Origin) -> None:
        """Open the preview of an import that has ended."""
        self._catalog, self._name, self._options = Catalog(origin.root), dataset.name, origin.options
        self._take(origin.source, self._catalog.open_workspace())
        self._dataset = dataset
        self.result = self._result_html(notes=True)
        self._start(lambda turn: self._show_outcome(dataset, turn, is_open=True), "reading")

    def end(self) -> None:
        """Its cell has been run again."""
        self._drop_upload()
        self._start(lambda turn: self._take(None, None))
        self._jobs.shutdown(wait=False)
        self.close()

    def _hear(self, _: Any, request: dict[str, Any], buffers: list[memoryview]) -> None:
        try:
            self._serve(request, buffers)
        except (OryxError, OSError) as error:
            self._drop_upload()
            self.problem = str(error)
        self.send({"id": request["id"], "go": self._upload is not None})

    def _serve(self, request: dict[str, Any], buffers: list[memoryview]) -> None:
        match request["do"]:
            case "begin":
                self._drop_upload()
                self._upload, self.problem = Upload(self._catalog), ""
            case "piece" if self._upload:
                self._upload.add(buffers[0])
            case "end" if upload := self._upload:
                upload.check(request["size"])
                self._upload = None
                self._start(lambda turn: self._import_upload(upload, request["filename"], turn), "importing")
            case "cancel":
                self._drop_upload()
                if self.working == "importing" and self._dataset and self._dataset.state == "pending":
                    self._dataset.cancel()
            case "choose":
                chosen = {**self._options, **request["options"]}
                given = {option: value for option, value in chosen.items() if value is not None}
                self._options = plain_options(ReadOptions.of(given))
                self._start(self._read, "reading")
            case "open":
                self._start(self._read, "reading")
            case "close":
                self._start(lambda turn: self._close_preview())
            case "lines":
                self._wants_lines = True
                self._jobs.submit(self._show_lines)
            case "import":
                self._name = request.get("name", self._name)
                self._start(lambda turn: self._import(turn, request.get("replace", False), True), "importing")

    def _start(self, job: Callable[[int], None], doing: str = "") -> None:
        self._turn = turn = self._turn + 1
        self.working, self.problem = doing, ""

        def run() -> None:
            try:
                with suppress(_Overtaken):
                    job(turn)
            except Exception as error:  # nobody else is there to catch it
                self.problem = (
                    str(error) if isinstance(error, OryxError) else f"{type(error).__name__}: {error}"
                )
            if turn == self._turn:
                self.working = ""

        self._jobs.submit(run)

    def _take(self, source: Source | None, workspace: Workspace | None) -> None:
        if self._workspace:
            self._catalog.close_workspace(self._workspace)
        self._workspace = workspace
        self._opener = Opener(source, self._catalog.root, workspace.folder) if source and workspace else None
        self.title = source.describe(self._catalog.root) if source else ""

    def _drop_upload(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            upload.discard()

    def _import_upload(self, upload: Upload, filename: str, turn: int) -> None:
        self._take(Source("upload", filename), upload.workspace)
        self._name, self._options, forced = self._given
        self._dataset, self._failures, self._reading, self._wants_lines = None, [], {}, False
        with self.hold_sync():
            self.preview, self.code, self.actions, self.lines = {}, {}, [], None
            self.result = self.hint = self.question = ""
        self._import(turn, forced, is_chosen=False)

    def _import(self, turn: int, forced: bool, is_chosen: bool) -> None:
        assert self._opener
        source, options = self._opener.source, ReadOptions.of(self._options)
        if source.kind != "upload":
            dataset = library.import_source(self._catalog, self._name, source, options, forced)
        elif self._taken_name() and not forced:
            return self._read(turn)
        else:
            with Import(self._catalog).abandoned_on_error() as job:
                shutil.copyfile(self._opener.scratch / "source", job.spool)
                dataset = library.start_upload(job, source.location, self._name, options, forced)
        self._dataset, self._name = dataset, dataset.name
        for bundle in bundles_of(dataset):
            if dataset.state == "pending":
                self.result = bundle["text/html"]
        self._on_result(dataset)
        is_settled = is_chosen and dataset.state == "ready"
        self._show_outcome(dataset, turn, is_open=is_in_doubt(dataset) and not is_settled)
        if is_settled:
            self._show_code()

    def _taken_name(self) -> NameTakenError | None:
        assert self._opener
        try:
            if not self._name:
                library.name_for_upload(
                    self._catalog, self._opener.source.location, ReadOptions.of(self._options)
                )
        except NameTakenError as error:
            return error
        return None

    def _show_outcome(self, dataset: Dataset, turn: int, is_open: bool) -> None:
        if dataset.state != "ready":
            self._failures.append(dataset)
        else:
            while self._failures:  # variables that hold them come to stand for this dataset
                self._catalog.amend(self._failures.pop().id, "failed", state="replaced")
            if self.takes_uploads:
                later = (
                    f"After a restart: import oryxnb; {dataset.name} = oryxnb.get_dataset({dataset.name!r})"
                )
                self.hint = (
                    bind(dataset, self._namespace) or f"It is now the variable {dataset.name}. {later}"
                )
        self._read(turn) if is_open else self._close_preview()

    def _read(self, turn: int) -> None:
        def progress(done: float) -> None:
            if turn != self._turn:
                raise _Overtaken

        def show(preview: Preview) -> None:
            progress(1.0)
            self._show(preview)

        progress(0.0)
        assert self._opener
        if self._is_imported() and self._dataset and (table := self._dataset.stored()):
            return show(preview_of_stored(table))
        self.working = "reading"
        show(preview_of_source(self._opener, ReadOptions.of(self._options), progress, show))

    def _is_imported(self) -> bool:
        """Is the dataset ready, with the options that are chosen now?"""
        origin = self._dataset.origin() if self._dataset and self._dataset.state == "ready" else None
        return bool(origin and origin.options == self._options)

    def _show(self, preview: Preview) -> None:
        is_imported = self._is_imported()
        if preview.rows is None and not preview.error:  # its first rows: keep the controls that there were
            known = {"format": self._reading.get("used", {}).get("format")}
            preview = replace(preview, reading={"sheets": [], **self._reading, "used": known, "doubts": []})
        self._reading = preview.reading
        with self.hold_sync():
            self.preview = preview_data(preview, self._options) | {"imported": is_imported}
            self.result = self._result_html(notes=False) if is_imported else ""
            self.question, self.actions = self._ways_on(preview, is_imported)
            self.code = {}
            if not preview.error and not is_imported and self._name:
                self._show_code()
            if has_lines(preview) and (self._wants_lines or (preview.error and preview.first is None)):
                self._show_lines()

    def _ways_on(self, preview: Preview, is_imported: bool) -> tuple[str, list[Any]]:
        close = (
            [("Hide the preview", {"do": "close"})]
            if self._dataset and self._dataset.state == "ready"
            else []
        )
        if is_imported or preview.error:
            return "", close
        if self.takes_uploads and (taken := self._taken_name()):
            return f"There is already a dataset {taken.name!r}, from {taken.holder}.", [
                (f"Replace {taken.name}", {"do": "import", "name": taken.name}),
                (f"Keep both, as {taken.free}", {"do": "import", "name": taken.free}),
            ]
        info, origin = (self._dataset.info(), self._dataset.origin()) if self._dataset else ({}, None)
        if (
            {"replace": True} in info.get("choices", {}).values()
            and origin
            and origin.options == self._options
        ):
            return info["error"], [("Replace it anyway", {"do": "import", "replace": True})]
        return "", [("Import", {"do": "import"}), *close]

    def _close_preview(self) -> None:
        if self._dataset and (origin := self._dataset.origin()) and origin.options != self._options:
            self._options, self.code = origin.options, {}
        with self.hold_sync():
            self.preview, self.question, self.result = {}, "", self._result_html(notes=True)
            self.actions = [("Change how it is read", {"do": "open"})]

    def _result_html(self, notes: bool) -> str:
        assert self._dataset
        info, table = self._dataset.info(), self._dataset.stored()
        summary = table.summary() if table else None
        return dataset_html(info, summary if notes or not summary else replace(summary, notes=[]))

    def _show_code(self) -> None:
        assert self._opener and self._name
        origin = Origin(self._opener.source, self._options, self._catalog.root)
        self.code = code_for(origin, self._name, self._namespace)

    def _show_lines(self) -> None:
        assert self._opener
        try:
            self.lines = first_lines(self._opener, ReadOptions.of(self._options))
        except Exception:  # the preview has the cause
            self.lines = []
