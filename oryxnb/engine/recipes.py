"""Getting a class ready to run: what its attempts need to know, and its memos brought up to date."""

from __future__ import annotations

from oryxnb.engine.attempt import Recipe
from oryxnb.engine.judge import Judge
from oryxnb.fingerprint import rewinding
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.files import paths_among
from oryxnb.fingerprint.memos import empty_if_outdated
from oryxnb.fingerprint.recorder import Habits
from oryxnb.fingerprint.slots import Slot
from oryxnb.tasks.spec import Spec

_PLANNERS = {"Workflow", "WorkflowMulti", "runLoad", "runIt", "runIterConcat", "requires", "deps", "clone"}
_PLANNERS |= {"clone_parent", "clone_parents"}
# Other processes, and native readers that no hook sees.
_UNSEEN = {"Parallel", "Pool", "ProcessPoolExecutor", "system", "getoutput", "mmread", "imread", "read_file"}
_UNSEEN |= {"open_input_file", "open_input_stream", "open_dataset", "File", "Dataset", "load_model"}
_DATABASES = ("Connection", "Engine", "Cursor", "sqlite")


def uses_tasks(fingerprint: Fingerprint) -> bool:
    """Whether the task may reach other tasks, and so needs the notebook's classes and records."""
    return fingerprint.uses_tasks or not _PLANNERS.isdisjoint(fingerprint.mentions)


class Recipes:
    def __init__(self, judge: Judge, echo: bool) -> None:
        self._judge, self._echo = judge, echo
        self._recipes: dict[Fingerprint, Recipe] = {}
        self._copies: dict[Spec, dict[Slot, rewinding.Copy]] = {}
        self._copied: dict[tuple[Slot, str], object] = {}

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
                guesses=_guesses(fingerprint),
                memos=list(fingerprint.memos.values()),
                names_project=any(value.names_project for value in values)
                or bool(fingerprint.mentions & {"cwd", "getcwd", "abspath", "resolve", "absolute"}),
                timeout=spec.timeout,
                echo=self._echo,
                flows=self._judge.keys.flows if "flows" in fingerprint.mentions else None,
                shelf=self._judge.shelf,
            )
        return self._recipes[fingerprint]

    def prepare(self, spec: Spec) -> None:
        """Before a class's first task, undo what earlier runs left in its globals, if it is outdated."""
        if spec in self._copies:
            return
        keys, family = self._judge.keys, spec.cls.task_family
        fingerprint = keys.fingerprint(spec)
        changing = {
            label: slot
            for label, slot in fingerprint.slots.items()
            if slot.key in fingerprint.memos
            or slot.key in fingerprint.writes
            or slot.stands_for
            or slot.value.stateful
            or (slot.value.code and slot.value.mutable and fingerprint.memos and not callable(slot.held))
        }
        parts = {label: digest for label, digest in fingerprint.parts.items() if label not in changing}
        emptied = [memo for memo in fingerprint.memos.values() if empty_if_outdated(memo, parts)]
        if rewinding.rewind(family, fingerprint) or emptied:
            for slot in changing.values():
                before = slot.value.digest
                if slot.refresh():
                    slot.changed_by_run(before)
            keys.forget()
        self._copies[spec] = rewinding.copies_for(keys.fingerprint(spec), self._copied)

    def finish(self) -> None:
        self._copied.clear()
        while self._copies:
            spec, copies = self._copies.popitem()
            rewinding.keep_changed(spec.cls.task_family, copies)


def _guesses(fingerprint: Fingerprint) -> tuple[str, ...] | None:
    if _UNSEEN.isdisjoint(fingerprint.mentions):
        return None
    words = [word for text in fingerprint.strings for word in [text, *text.split()]]
    return tuple(paths_among([*words, *(slot.held for slot in fingerprint.slots.values())]))
