"""A flow's records as text for the screen, which a saved notebook keeps: no secret may be in it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from oryxnb.fingerprint.secrets import HIDDEN, is_secret, is_secret_name, scrub
from oryxnb.operators.records import as_record

_DEEPEST = 30
_FIELD = re.compile(r'("([\w.-]+)"\s*:\s*)"(?:\\.|[^"\\])*"?')


def field_text(value: Any, name: str = "") -> str:
    """The whole of a field, or of a record. Cut it afterwards: cutting first could leave half a password."""
    return scrub(str(_hidden(value, name, ())))


def reason_text(reason: str, record: Any) -> str:
    """An operator's error often quotes the record's values."""
    return scrub(reason, [(str(name), value) for name, value in as_record(record).items()])


def _hidden(value: Any, name: str, within: tuple[int, ...]) -> Any:
    if value is not None and is_secret(name, value):
        return HIDDEN
    if id(value) in within or len(within) > _DEEPEST:
        return "…"
    if isinstance(value, str | bytes):
        return _line(value if isinstance(value, str) else value.decode(errors="replace"))
    fields, within = as_record(value), (*within, id(value))
    if isinstance(value, Mapping) or fields.get("value") is not value:
        return {key: _hidden(item, str(key), within) for key, item in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_hidden(item, name, within) for item in value]
    return value


def _line(text: str) -> str:
    """Text may be a line of JSON that could not be read, and was cut anywhere."""
    return _FIELD.sub(lambda found: found[1] + f'"{HIDDEN}"' if is_secret_name(found[2]) else found[0], text)
