"""Making a plan of the code as it is on disk."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, Protocol

from oryxnb.engine import events
from oryxnb.engine.evidence import Purpose
from oryxnb.engine.plan import Plan
from oryxnb.kernel import kernel
from oryxnb.store.location import Location
from oryxnb.tasks import Task
from oryxnb.tasks.registry import home_of
from oryxnb.tasks.spec import forget_specs
from oryxnb.tracking.recorder import recorders, unseen
from oryxnb.tracking.reloading import local_namespaces, reload_edited
from oryxnb.workflow.followed import Followed, hold_up, names_read
from oryxnb.workflow.overrides import Overrides


class ImportedNotebook(Protocol):
    module: ModuleType

    def refresh(self) -> bool:
        """Bring the module up to date with the file. Says whether it was not."""


class Imported(dict[str, ImportedNotebook]):
    """By path."""


def current_plan(
    roots: list[Task],
    location: Location,
    flows: Any,
    purpose: Purpose,
    reuse_large: bool,
    override: Overrides | None,
) -> Plan:
    """Before a run, the stale cells that its tasks read from are run again."""
    make_plan = partial(Plan, roots, location, flows, purpose, reuse_large, override)
    plan = _with_modules_as_on_disk(make_plan)
    for cells in kernel[Followed] if not recorders() else ():
        cells.note_use()
        with unseen():
            mended: set[str] = set()
            while new := set().union(*(names := names_read(plan, cells.namespace)).values()) - mended:
                mended |= new
                if purpose is not Purpose.RUN:
                    hold_up(plan, names, cells.blockers(new))
                elif cells.catch_up(new):  # after which the tasks may read other names
                    forget_specs()
                    plan = make_plan()
    return plan


def _with_modules_as_on_disk(make_plan: Callable[[], Plan]) -> Plan:
    """Restart & Run All would import an edited module afresh, so the plan is made again if one was."""
    plan = make_plan()
    found = plan.cache.keys.of_classes.values()
    homes = [home_of(spec.cls) for spec in plan.specs] + [
        home for each in found for home in each.namespaces.values()
    ]
    homes += local_namespaces() if any(each.imports_by_name for each in found) else []
    names = {name for each in found for name in each.mentions | each.wiring_mentions}
    with unseen():
        if events.runs():
            return plan
        notebooks = [
            each for each in kernel[Imported].values() if any(home is vars(each.module) for home in homes)
        ]
        if not any([*(each.refresh() for each in notebooks), reload_edited(homes, names)]):
            return plan
    forget_specs()
    return make_plan()
