"""What `save` and `output` do with the values that a task hands over."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.errors import OryxError, StoreError
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import formats
from oryxnb.store.database import store_error
from oryxnb.store.formats import FORMATS, Staged
from oryxnb.store.target import WORKBOOK
from oryxnb.tasks import Task
from oryxnb.tasks.loading import Outputs
from oryxnb.tracking.recorder import unseen

if TYPE_CHECKING:
    from oryxnb.attempts.attempt import Attempt


class OwnOutputs(Outputs):
    """`self.output()` while the task runs."""

    def __init__(self, attempt: Attempt) -> None:
        given = attempt.instructions
        super().__init__(given.storage, attempt.key, {}, given.outputs, given.format, None)
        self.attempt = attempt

    def target(self, name: str, format: str | None = None) -> Any:
        return _OwnTarget(self.attempt, name)


class _OwnTarget(NamedTuple):
    attempt: Attempt
    name: str

    @property
    def path(self) -> Path:
        return self.attempt.file_for(self.name)

    def exists(self) -> bool:
        return self.name in self.attempt.staged

    def save(self, value: Any, **options: Any) -> None:
        self.attempt.stage(self.name, value, self.attempt.instructions.format, options)

    def load(self) -> Any:
        if not self.exists():
            raise OryxError(f"{self.attempt.task} has not saved {self.name!r} yet, so it can't load it.")
        with unseen():
            return self.attempt.staged[self.name].decoded()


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
