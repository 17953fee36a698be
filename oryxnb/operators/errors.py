"""What can go wrong in a flow."""

from __future__ import annotations

import reprlib
import traceback
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from oryxnb.attempts.failures import with_cell_names
from oryxnb.errors import OryxError
from oryxnb.fingerprint.secrets import HIDDEN, is_secret, scrub, without_passwords

NO_RECORD = "The record is None. Does an @operator function before this step lack a return?"
IN_CHUNKS = (
    "With chunk_size, an operator gets a frame of many rows. "
    "If it is written for one record, leave chunk_size out or put ToRecords() before it."
)

_SHORT = reprlib.Repr()
_SHORT.maxdict = 30
_SHORT.maxstring = _SHORT.maxother = 120


def _short(name: str, value: Any) -> str:
    if isinstance(value, str):  # before it is cut, which could leave half of a password
        value = HIDDEN if is_secret(name, value) else without_passwords(value)
    return _SHORT.repr(value)


def brief(value: Any, name: str = "") -> str:
    """A value for a message: whole if it is small, cut short if not, and hidden if it is a secret."""
    if type(value) is not dict:
        return _short(name, value)
    # reprlib would sort the fields.
    fields = [f"{key!r}: {_short(str(key), item)}" for key, item in list(value.items())[: _SHORT.maxdict]]
    return "{" + ", ".join(fields) + ", ..." * (len(value) > len(fields)) + "}"


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def users_lines(error: BaseException) -> list[str]:
    """Its traceback, without our own frames."""
    frames, ours = traceback.extract_tb(error.__traceback__), Path(__file__).parents[1]
    users = [frame for frame in frames if not Path(frame.filename).is_relative_to(ours)]
    return [scrub(with_cell_names(line.rstrip())) for line in traceback.format_list(users)]


class FlowError(OryxError):
    """A flow breaks a rule or can't go on. The message names the step and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(scrub(message))


class ReadError(FlowError):
    """A source can't be read as records."""


class WriteError(FlowError):
    """A writer can't store what it was given."""


class InvalidRecordError(FlowError):
    """A record does not fit a schema. The message names each field and its value."""

    def __init__(self, message: str, fields: Collection[Any] = ()) -> None:
        OryxError.__init__(self, message)  # there may be millions; the step scrubs those that it shows
        self.fields = fields


class OperatorError(FlowError):
    """An operator raised. `operator` is the step's name, `record` its input, `__cause__` the exception."""

    def __init__(self, message: str, operator: str = "", record: Any = None) -> None:
        super().__init__(message)
        self.operator = operator
        self.record = record

    def users_lines(self) -> list[str]:
        return users_lines(self.__cause__) if self.__cause__ else []

    def _render_traceback_(self) -> list[str]:
        return [*self.users_lines(), *super()._render_traceback_()]


class ChunkError(FlowError):
    """An operator treats a chunk as one record. No row is at fault, so none is set aside."""


class NoCulpritError(ChunkError):
    """A chunk fails, and no small set of its rows can be blamed."""


class ConflictError(Exception):
    """A row fails only in company, so the error that the chunk gave may quote another row."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(f"The chunk works without this row. With it, the chunk gives {described(cause)}")


class Misfit(ValueError):
    """A record, and not its store, is why a writer can't go on."""


class RejectedRows(Exception):
    """Some rows of a frame failed, and the rest may go on if failures are being set aside."""

    def __init__(self, passed: Any, rejected: Sequence[tuple[int, Any, Exception]]) -> None:
        super().__init__(passed, rejected)
        self.passed = passed
        self.rejected = rejected  # each one's place in the frame, its record and its fault
