"""Outputs that a task loads without requiring them, as with a workflow built inside `run()`.

Each is recorded like a file that the task read, and its task is planned again to check it.
"""

from __future__ import annotations

import ast
import json
import os
import threading
from typing import TYPE_CHECKING, Any

from oryxnb.errors import OryxError
from oryxnb.fingerprint.places import find_named
from oryxnb.fingerprint.recorder import recorders
from oryxnb.store import Record
from oryxnb.store.location import Location
from oryxnb.tasks import Task
from oryxnb.tasks.spec import forget_specs

if TYPE_CHECKING:
    from oryxnb.engine.graph import Node
    from oryxnb.engine.plan import Plan

_loaded: dict[str, tuple[Task, Any]] = {}
_asking = threading.local()


def _state(node: Node, made: Record | None = None) -> str:
    result = made or node.result
    return f"{result.digest} {node.epoch}" if result else "incomplete"


def note_use(plan: Plan, node: Node, made: Record | None = None) -> None:
    for recorder in recorders():
        places = [place if "://" in place else os.path.relpath(place) for place in plan.judge.location]
        subject = json.dumps([node.id, type(node.task).__module__, type(node.task).__qualname__, *places])
        _loaded[subject] = (node.task, plan.judge.keys.flows)
        recorder.reads[f"task:{subject}"] = _state(node, made)


def name_of(subject: str) -> str:
    return str(json.loads(subject)[0])


def state_of(subject: str) -> str | None:
    from oryxnb.engine.plan import Plan

    identity, module, qualname, *places = json.loads(subject)
    forget_specs()
    task, flows = _loaded.get(subject) or (_rebuilt(identity, find_named(module, qualname)), None)
    asking = vars(_asking).setdefault("subjects", set())
    if task is None or subject in asking:
        return None
    asking.add(subject)
    try:
        location = Location(*(place if "://" in place else os.path.abspath(place) for place in places))
        return _state(Plan([task], location, flows).roots[0])
    except OryxError:
        return None
    finally:
        asking.discard(subject)


def _rebuilt(identity: str, cls: Any) -> Task | None:
    """After a restart: the task again, if its parameters can be read back from its identity."""
    try:
        call: Any = ast.parse(identity, mode="eval").body
        task = cls(**{keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords})
    except (SyntaxError, ValueError, TypeError):
        return None
    return task if isinstance(task, Task) and task._id == identity else None
