"""What `save` and `output` do with the values that a task hands over."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from oryxnb.attempts.instructions import Instructions
from oryxnb.errors import OryxError, StoreError
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import formats
from oryxnb.store.database import store_error
from oryxnb.store.formats import FORMATS, Staged
from oryxnb.store.storage import INLINE_BYTES
from oryxnb.store.target import WORKBOOK
from oryxnb.tasks import Task
from oryxnb.tasks.loading import Outputs
from oryxnb.tracking.recorder import Recorder, unseen
from oryxnb.tracking.texts import texts_in


class Saver:
    """One attempt's outputs, which wait here until its body has ended."""

    def __init__(self, task: Task, key: str, instructions: Instructions, recorder: Recorder) -> None:
        self.task, self.key, self.instructions, self._recorder = task, key, instructions, recorder
        self.staged: dict[str, Staged] = {}
        self.written: dict[str, str] = {}  # the outputs that the task writes itself
        self.texts: list[str] = []  # in the values, any of which may name a file
        self._temporaries: list[str] = []

    def save(self, data: Any, from_list: bool, options: dict[str, Any]) -> None:
        names, format = self.instructions.outputs, self.instructions.format
        if names == ("data",) and format != "sheets":
            self.stage("data", data, format, options)
            return
        for name, value in name_outputs(self.task, names, format, data, from_list).items():
            self.stage(name, value, format, options)

    def stage(self, name: str, value: Any, format: str, options: dict[str, Any]) -> None:
        in_memory = self.instructions.in_memory
        with unseen():
            self.staged[name] = staged(
                self.task, value, format, options, in_memory, None if in_memory else self._scratch
            )
            if self._recorder.has_files or self.instructions.names_project:
                self.texts += texts_in(value)

    def file_for(self, name: str | None) -> Path:
        name = WORKBOOK if self.instructions.format == "sheets" else name or self.instructions.outputs[0]
        if name not in self.written:
            with unseen():
                self.written[name] = self._scratch(f".{FORMATS[self._file_format].extension}")
            self._recorder.wrote(self.written[name])
        return Path(self.written[name])

    def _scratch(self, suffix: str = "") -> str:
        self._temporaries.append(self.instructions.storage.temporary(suffix))
        return self._temporaries[-1]

    @property
    def _file_format(self) -> str:
        return "parquet" if self.instructions.format == "auto" else self.instructions.format

    def outputs(self) -> Outputs:
        return OwnOutputs(self)

    def store(self, has_returned: bool) -> tuple[str, int | None, str, bytes | None]:
        """Once the body has ended. Gives the digest, rows, listing and blob of its record."""
        staged, task = self.staged, self.task
        for name, path in self.written.items():
            if os.path.isfile(path):
                staged[name] = formats.stage_file(path, self._file_format)
        for name in (WORKBOOK,) if self.instructions.format == "sheets" else self.instructions.outputs:
            if name not in staged and (has_returned or self.written or name not in ("data", WORKBOOK)):
                what = "its output" if name in ("data", WORKBOOK) else repr(name)
                hint = (
                    "Pass the value to self.save(...) instead of returning it"
                    if has_returned
                    else "End it with self.save(...)"
                )
                raise OryxError(f"{task.task_family}.run() finished without saving {what}. {hint}.")
        first = staged.get(self.instructions.outputs[0]) or staged.get(WORKBOOK)
        return (
            # With no output, what it did is unknown, so it never counts as having come out the same.
            digest_of(staged) if first else os.urandom(16).hex(),
            first.rows if first else None,
            *self.instructions.storage.put_or_hold(
                self.key, staged, float("inf") if self.instructions.in_memory else INLINE_BYTES
            ),
        )

    def clean_up(self) -> None:
        for path in self._temporaries:
            Path(path).unlink(missing_ok=True)


class OwnOutputs(Outputs):
    """`self.output()` while the task runs."""

    def __init__(self, saver: Saver) -> None:
        given = saver.instructions
        super().__init__(given.storage, saver.key, {}, given.outputs, given.format, None)
        self.saver = saver

    def target(self, name: str, format: str | None = None) -> Any:
        return _OwnTarget(self.saver, name)


class _OwnTarget(NamedTuple):
    saver: Saver
    name: str

    @property
    def path(self) -> Path:
        return self.saver.file_for(self.name)

    def exists(self) -> bool:
        return self.name in self.saver.staged

    def save(self, value: Any, **options: Any) -> None:
        self.saver.stage(self.name, value, self.saver.instructions.format, options)

    def load(self) -> Any:
        if not self.exists():
            raise OryxError(f"{self.saver.task} has not saved {self.name!r} yet, so it can't load it.")
        with unseen():
            return self.saver.staged[self.name].decoded()


def name_outputs(
    task: Task, names: tuple[str, ...], format: str, data: Any, from_list: bool
) -> dict[str, Any]:
    """What was passed to `save`, by the name that each part is stored under."""
    if names == ("data",):
        data = {"data": data}
    elif from_list and len(data) == len(names):
        data = dict(zip(names, data, strict=True))
    if not isinstance(data, dict) or data.keys() != set(names):
        got = f"the keys {list(data)}" if isinstance(data, dict) else f"a value of type {type(data).__name__}"
        raise OryxError(
            f"{task.task_family} persists {list(names)}, so save() takes a dict with those keys. "
            f"It got {got}."
        )
    return {WORKBOOK: {name: data[name] for name in names}} if format == "sheets" else data


def digest_of(parts: dict[str, Staged]) -> str:
    if len(parts) == 1 and "data" in parts:
        return parts["data"].digest + parts["data"].format
    return digest_text(repr([(name, each.format, each.digest) for name, each in sorted(parts.items())]))


def staged(
    task: Task, value: Any, format: str, options: dict[str, Any], in_memory: bool, scratch: Any = None
) -> Staged:
    try:
        return formats.stage(value, format, options, scratch)
    except (OryxError, MemoryError):
        raise
    except OSError as error:
        raise store_error(str(error.filename or "its folder"), error) from error
    except Exception as error:  # each format's library refuses a value in its own way
        if in_memory:
            return formats.stage_object(value)
        other = (
            "TaskCache, which keeps it in memory"
            if format in ("pickle", "auto")
            else "TaskPickle, which takes any value"
        )
        as_format = "" if format == "auto" else f" as {FORMATS[format].extension}"
        raise StoreError(
            f"{task.task_family} can't store this value{as_format}: {error}. Convert it, or use {other}."
        ) from error
