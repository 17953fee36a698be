"""A task that reads a stale cell's value waits on that cell."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple, Protocol

from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.fingerprint.contents import code_of_member
from oryxnb.fingerprint.origins import is_user_class
from oryxnb.fingerprint.usage import usage_of
from oryxnb.kernel import kernel
from oryxnb.tasks.registry import home_of
from oryxnb.tasks.spec import Spec

GIVEN = "given to "  # before a task's name, this stands for the variables that its parameters came from


class Reached(NamedTuple):
    """What one class's tasks may take from outside the notebook's names."""

    reads: set[str]  # as in their last records
    modules: set[str]
    settings: set[str]  # of libraries, by their labels
    mentions: set[str]
    will_run: bool  # and so may read what no record has
    texts: set[str]


class Cells(Protocol):
    namespace: dict[str, Any]
    path: str | None  # of the notebook's file

    def note_use(self) -> None:
        """The running cell makes a plan."""

    def settings_read(self, reached: Callable[[], Reached]) -> set[str]:
        """Names for the files, environment variables and modules' states among these that cells have set."""

    def files_read(self) -> set[tuple[str, str]]:
        """What the cells read from the disk, each with its state then."""

    def blockers(self, names: Collection[str]) -> dict[str, str]:
        """For each name that is not up to date, the reason."""

    def catch_up(self, names: Collection[str]) -> bool:
        """Bring these up to date, or raise. Says whether any cell was run."""


class Followed(list[Cells]):
    """The notebook's cells, while the extension is loaded."""


def names_read(plan: Plan, namespace: dict[str, Any]) -> dict[Spec, set[str]]:
    """By class, the notebook's names that its tasks read. Its own is one: that cell gave it its defaults."""
    found, roots = {}, {node.spec for node in plan.roots}
    nodes: dict[Spec, list[Node]] = {}
    for node in plan.nodes:
        nodes.setdefault(node.spec, []).append(node)
    for spec in plan.specs:
        fingerprint = plan.cache.keys.of_classes.get(spec)
        names = {name for home, name in (fingerprint.watched if fingerprint else ()) if home == id(namespace)}
        if home_of(spec.cls) is namespace:
            own = list(filter(is_user_class, spec.cls.__mro__))
            names.update(each.__name__ for each in own if isinstance(namespace.get(each.__name__), type))
            wiring = filter(None, (code_of_member(vars(each).get("requires")) for each in own))
            names.update(name for code in wiring for name in usage_of(code).globals)
        for cells in kernel[Followed] if fingerprint else ():
            names |= cells.settings_read(partial(_reached, plan, spec, nodes.get(spec, [])))
        found[spec] = names | ({GIVEN + spec.cls.task_family} if spec.parameters or spec in roots else set())
    return found


def _reached(plan: Plan, spec: Spec, nodes: list[Node]) -> Reached:
    found, to_run = plan.cache.keys.of_classes[spec], [node for node in nodes if node.result is None]
    values = [*found.strings, *(slot.held for slot in found.watched.values())] if to_run else []
    values += [value for node in to_run for value in node.task.param_kwargs.values()]
    return Reached(
        {read for node in nodes if node.last for read in node.last.reads},
        found.modules | {str(each.get("__name__")) for each in found.namespaces.values()},
        {name for home, name in found.watched if home == 0},
        found.mentions,
        bool(to_run),
        {str(each) for each in values if isinstance(each, str | os.PathLike)},
    )


def hold_up(plan: Plan, names: dict[Spec, set[str]], blockers: dict[str, str]) -> None:
    """No result is current that was made from a stale value."""
    reasons = {spec: blockers[min(late)] for spec in names if (late := names[spec] & blockers.keys())}
    for node in plan.nodes if reasons else ():
        blocker = next((each for each in node.inputs if each.result is None), None)
        if node.result and (node.spec in reasons or blocker):
            node.result, node.status = None, "waiting"
            node.reason = f"{blocker.id} must run first" if blocker else reasons[node.spec]
