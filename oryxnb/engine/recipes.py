"""Getting a class ready to run: what its attempts need to know, and its memos brought up to date."""

from __future__ import annotations

from oryxnb.engine.attempt import Recipe
from oryxnb.engine.judge import Judge
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.memos import empty_if_outdated
from oryxnb.fingerprint.recorder import Habits
from oryxnb.tasks.spec import Spec

_PLANNERS = frozenset(
    [
        "Workflow",
        "WorkflowMulti",
        "runLoad",
        "runIt",
        "runIterConcat",
        "requires",
        "deps",
        "clone",
        "clone_parent",
    ]
)
_DATABASES = ("Connection", "Engine", "Cursor", "sqlite")


def uses_tasks(fingerprint: Fingerprint) -> bool:
    """Whether the task may reach other tasks, and so needs the notebook's classes and records."""
    return fingerprint.uses_tasks or not _PLANNERS.isdisjoint(fingerprint.mentions)


class Recipes:
    def __init__(self, judge: Judge, echo: bool) -> None:
        self._judge, self._echo = judge, echo
        self._recipes: dict[Fingerprint, Recipe] = {}
        self._prepared: set[Spec] = set()

    def of(self, spec: Spec, fingerprint: Fingerprint) -> Recipe:
        if fingerprint not in self._recipes:
            values = [slot.value for slot in fingerprint.slots.values()]
            self._recipes[fingerprint] = Recipe(
                outputs=spec.outputs,
                habits=Habits.of(
                    fingerprint.mentions, fingerprint.strings, spec.ignore_files + spec.ignore_globals
                ),
                probes={
                    (function.__code__.co_filename, line): (key, probe.obstacle)
                    for key, (probe, function) in fingerprint.probes.items()
                    for line in probe.lines
                },
                files=tuple(
                    ("database" if any(kind in _DATABASES for kind in value.untracked) else "source", path)
                    for value in values
                    for path in value.files
                ),
                memos=list(fingerprint.memos.values()),
                names_project=any(value.names_project for value in values)
                or bool(fingerprint.mentions & {"cwd", "getcwd", "abspath", "resolve", "absolute"}),
                timeout=spec.timeout,
                echo=self._echo,
                flows=self._judge.keys.flows if "flows" in fingerprint.mentions else None,
                shelf=self._judge.shelf,
            )
        return self._recipes[fingerprint]

    def empty_outdated_memos(self, spec: Spec) -> bool:
        if spec in self._prepared:
            return False
        self._prepared.add(spec)
        fingerprint = self._judge.keys.fingerprint(spec)
        if not fingerprint.memos:
            return False
        changing = {
            label: slot
            for label, slot in fingerprint.slots.items()
            if slot.key in fingerprint.memos
            or slot.stands_for
            or slot.value.stateful
            or slot.key in fingerprint.writes
        }
        parts = {label: digest for label, digest in fingerprint.parts.items() if label not in changing}
        if not [memo for memo in fingerprint.memos.values() if empty_if_outdated(memo, parts)]:
            return False
        for slot in changing.values():
            before = slot.value.digest
            if slot.refresh():
                slot.changed_by_run(before)
        self._judge.keys.forget()
        return True
