"""A handle on one output of one task."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from oryxnb.errors import NotCompleteError, StoreError
from oryxnb.store.formats import FORMATS, decode
from oryxnb.store.records import Output, RunRecord
from oryxnb.store.storage import Storage, file_stem
from oryxnb.tracking.others import listening
from oryxnb.tracking.recorder import recorders, unseen
from oryxnb.tracking.texts import texts_in

META, META_JSON, WORKBOOK = "@meta", "@meta json", "@sheets"


class Target:
    """What `task.output()` and `task.input()` give. Each `load()` makes a value of its own."""

    def __init__(
        self,
        storage: Storage,
        task: str,
        name: str,
        format: str,
        record: RunRecord | None,
        why_not: str = "",
        on_spill: Callable[[RunRecord], None] | None = None,
        refusal: str = "",
    ) -> None:
        self.storage, self.task, self.name, self.record = storage, task, name, record
        self._declared, self._why_not, self._on_spill = format, why_not, on_spill
        self._refusal = refusal

    def __repr__(self) -> str:
        return f"<output {self.name!r} of {self.task}>"

    def __oryx_fingerprint__(self) -> Any:
        return self.task, self.name, self.record and self.record.digest

    def _output(self) -> Output | None:
        outputs = self.record.outputs if self.record else ()
        stored_as = WORKBOOK if self._declared == "sheets" else self.name
        return next((output for output in outputs if output.name == stored_as), None)

    @property
    def format(self) -> str:
        output = self._output()
        return output.format if output else self._declared

    def exists(self) -> bool:
        return self._output() is not None

    def load(self, cached: bool = False, **options: Any) -> Any:
        if self.record is None:
            raise NotCompleteError(
                f"{self.task} has no current output: {self._why_not}. To make one: flow.run(), "
                "or flow.run(task) for a task outside the workflow's graph."
            )
        if self._refusal:
            raise StoreError(self._refusal)
        if self._declared == "sheets":
            options = {"sheet_name": self.name, **options}
        return load(self.storage, self.record, WORKBOOK if self._declared == "sheets" else self.name, options)

    @property
    def path(self) -> Any:
        """The output's file. Before there is one, where an external task's file can be put."""
        output = self._output()
        if self.record is None or output is None:
            return self.storage.path(expected_file(self.task, self.name, self._declared))
        if not output.file:
            if self.record.blob is None:
                raise StoreError(
                    f"{self.task} keeps its output in memory, so it has no path. Use TaskPickle."
                )
            with unseen():
                self.record = self.storage.spill(self.record)
                if self._on_spill:
                    self._on_spill(self.record)
            return self.path
        readers = recorders()
        with unseen():
            # Through a URL, a task would talk to a server, and its result would be kernel-only.
            path = self.storage.on_disk(self.record, output) if readers else self.storage.path(output.file)
        for recorder in readers:
            recorder.wrote(str(path))  # an input already counts by its content
        return path


def expected_file(task: str, name: str, format: str) -> str:
    extension = FORMATS["pickle" if format == "auto" else format].extension
    return f"{file_stem(task, WORKBOOK if format == 'sheets' else name)}.{extension}"


def _as_our_own(record: RunRecord) -> AbstractContextManager[None]:
    """The system does not say who opens a file, and a running task must not be taken to have opened these."""
    if not listening:
        return nullcontext()
    from oryxnb.tracking.inotify import watcher

    return watcher().own_load([os.path.basename(output.file) for output in record.outputs])


def load(storage: Storage, record: RunRecord, name: str, options: dict[str, Any]) -> Any:
    with unseen(), _as_our_own(record):
        try:
            output, data = storage.read(record, name)
        except KeyError:
            call = {META: "saveMeta()", META_JSON: "saveMetaJson()", "data": "self.save(...)"}.get(
                name, f"save() for {name!r}"
            )
            raise NotCompleteError(
                f"{record.task} did not call {call}, so there is nothing to load."
            ) from None
        try:
            value = decode(output.format, data, options)
        except Exception as error:  # unpickling runs any code
            error.add_note(
                f"This came while loading the output of {record.task}. If that is at fault, fix or reset it."
            )
            raise
    for recorder in recorders() if listening else ():
        if recorder.native:  # an input may name the files that its reader opens
            recorder.note_texts(texts_in(value), is_data=True)
    return value
