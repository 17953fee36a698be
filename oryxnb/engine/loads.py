"""Outputs that a task loads without requiring them, as with a workflow built inside `run()`.

Each is recorded like a file that the task read, and its task is planned again to check it.
"""

from __future__ import annotations

import ast
import datetime
import enum
import json
import os
from pathlib import Path, PurePath
from typing import Any

from oryxnb.engine.graph import Node
from oryxnb.fingerprint.origins import find_named
from oryxnb.fingerprint.secrets import holds_secret, is_secret
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.location import Location
from oryxnb.tasks import Task, handles
from oryxnb.tasks.registry import is_task
from oryxnb.tracking.recorder import recorders


def _timestamp(text: str) -> Any:
    import pandas as pd

    return pd.Timestamp(text)


_READERS = {
    "literal": ast.literal_eval,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "Timestamp": _timestamp,
    "path": Path,
}


class _Loaded(dict[str, tuple[Task, Any]]):
    """By subject, the task and its attached flows."""


def state(node: Node, result: RunRecord | None) -> str:
    return f"{result.digest} {node.epoch}" if result else "incomplete"


def note_load(node: Node, result: RunRecord | None, location: Location, flows: Any) -> None:
    for recorder in recorders():
        recorder.reads[f"task:{subject_of(node, location, flows)}"] = state(node, result)


def subject_of(node: Node, location: Location, flows: Any) -> str:
    """A task as text for a record, from which `task_of` makes it again."""
    cls, usual = type(node.task), handles.at_their_defaults(node.task)
    places = [place if "://" in place else os.path.relpath(place) for place in location]
    values = {name: _spelled(name, value) for name, value in node.values.items() if name not in usual}
    subject = json.dumps([node.id, cls.__module__, cls.__qualname__, *places, values])
    kernel[_Loaded][subject] = (node.task, flows)
    return subject


def _spelled(name: str, value: Any) -> tuple[str, str]:
    kind = "path" if isinstance(value, PurePath) else type(value).__name__
    text = (
        repr(value.name) if isinstance(value, enum.Enum) else str(value) if kind in _READERS else repr(value)
    )
    is_hidden = is_secret(name, value) or holds_secret(text) or len(text) > 10_000
    return ("literal", "") if is_hidden else (kind if kind in _READERS else "literal", text)


def name_of(subject: str) -> str:
    return str(json.loads(subject)[0])


def task_of(subject: str) -> tuple[Task | None, Location, Any]:
    """After a restart the task is made again, if its parameters can be read back."""
    identity, module, qualname, records, outputs, *values = json.loads(subject)
    location = Location(
        *(place if "://" in place else os.path.abspath(place) for place in (records, outputs))
    )
    if subject in kernel[_Loaded]:
        task, flows = kernel[_Loaded][subject]
        return task, location, flows
    cls: Any = find_named(module, qualname)
    try:
        given = (
            {name: _READERS[kind](text) for name, (kind, text) in values[0].items()}
            if values
            else _in_id(identity)
        )
        made = cls(**given) if is_task(cls) else None
    except (SyntaxError, ValueError, TypeError):
        made = None
    return made, location, None


def _in_id(identity: str) -> dict[str, Any]:
    """Format 1 stored only the id."""
    call: Any = ast.parse(identity, mode="eval").body
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
