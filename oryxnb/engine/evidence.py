"""Whether what a task read, and what it left, is still as its record says.

A read is `kind:subject`, with the state that it had. What can't be checked again has the kernel's id in its
state, so the result is *kernel-only*: no other process takes it.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from oryxnb.basics import warn_user
from oryxnb.engine.answers import answer
from oryxnb.engine.graph import Node
from oryxnb.engine.keys import Keys
from oryxnb.engine.written import Writers
from oryxnb.fingerprint import files
from oryxnb.fingerprint.distributions import installed, read_versions
from oryxnb.fingerprint.probes import answer_digest
from oryxnb.fingerprint.values import digest_text
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.database import Database
from oryxnb.tasks.handles import stream_name
from oryxnb.tracking import opaque, variables
from oryxnb.tracking.recorder import unchecked_state
from oryxnb.tracking.streams import Seeds, seed_state


class Purpose(enum.Enum):
    LOOK = enum.auto()
    RUN = enum.auto()
    UPKEEP = enum.auto()  # for reset, history and the like: a fan-out has the items that it last had
    LOAD = enum.auto()  # a value is still right though its export was overwritten, or its server is down


def accepted_upgrade(library: str, before: str, now: str) -> str:
    """The name under which a store notes that results are to be kept across an upgrade."""
    return digest_text(f"accepted {library} {before} {now}")


class Evidence:
    def __init__(
        self, keys: Keys, database: Database, purpose: Purpose, state_of_load: Callable[[str], str | None]
    ) -> None:
        self._keys, self._database, self.purpose, self._state_of_load = keys, database, purpose, state_of_load
        self.writers = Writers(database, keys)
        self.errors: dict[tuple[Node, str], Exception] = {}  # from the functions given to `track`
        self.checked: dict[tuple[str, str], bool] = {}
        self._answers: dict[Any, str | Exception] = {}
        self._upgrades: dict[str, list[tuple[str, str, str]]] = {}

    def forget(self) -> None:
        """A task has run, and may have changed anything."""
        self.checked.clear()
        self._answers.clear()

    def holds(self, node: Node, read: str, record: RunRecord) -> bool:
        state = record.reads[read]
        kind, _, subject = read.partition(":")
        match kind:
            case "libraries":
                return not self.upgrades(state)
            case "after":
                is_own = not self.writers.clash(node, read, state)
                return is_own and state == self.writers.built_on(node, subject)
            case "file" | "database":
                verdict = self.writers.was_as_due(node, read, state, self.purpose is Purpose.LOAD)
                if verdict is not None:
                    return verdict
            case "wrote" | "output" | "scratch" | "edited":
                return self._is_as_left(node, kind, subject, state, record.created_ns)
            case "logged":
                return self.purpose is Purpose.LOAD or self.writers.is_logged(
                    node, subject, record.created_ns
                )
            case "cleared":
                return self.writers.cleared_last(node, subject, record, self.purpose is Purpose.LOAD)
            case "began":
                return True
            case "set":
                return self.purpose is Purpose.LOAD or variables.is_in_place(node.key, subject, state)
            case "track" | "tracked":
                return self._answers_as_before(node, read, state)
            case "remote":
                return answer(node, read, lambda: self._remote_version(subject)) == state
            case "seed":
                return state == seed_state(kernel[Seeds], subject, lambda: stream_name(node.task))
            case "unchecked":
                return state == unchecked_state(subject) or self.is_vouched_for(node, kind)
            case "value" | "client":
                return self.is_vouched_for(node, kind) or self._is_untouched(node, subject, state)
            case "changed":
                change = self._keys.standing.by_task.get(node.id)
                is_reached = change and not self._keys.fingerprint(node).watched.keys().isdisjoint(
                    change.places
                )
                return bool(
                    change and is_reached and change.token == state and self._keys.standing.is_intact(change)
                )
            case "disturbed" | "format":
                return False
        return self.holds_for_any_task(read, state)

    def holds_for_any_task(self, read: str, state: str) -> bool:
        """False for a read that means something only to the task that made it."""
        if (read, state) not in self.checked:
            self.checked[read, state] = self._check(read, state)
        return self.checked[read, state]

    def _check(self, read: str, state: str) -> bool:
        kind, _, subject = read.partition(":")
        match kind:
            case "task":
                return self._state_of_load(subject) == state
            case "unchecked":
                return state == unchecked_state(subject)
            case "dataset":
                from oryxnb.datasets.freshness import state_of_read

                return state_of_read(subject) == state
            case "remote":
                return self._remote_version(subject) == state
            case "code":
                return self.state_of_code(subject) == state
        return kind.removeprefix("original ") in files.STATES and files.still_holds(read, state)

    def state_of_code(self, subject: str) -> str:
        return self._keys.digest_of_named([subject.split(":")])

    def _remote_version(self, url: str) -> str:
        from oryxnb.operators.files import remote_version

        if url not in self._answers:
            self._answers[url] = remote_version(url)
        return str(self._answers[url])

    def dataset_state_now(self, subject: str, state: str) -> str:
        """For a read of format 1.

        A dataset's state has changed with its reader, though its source has not.
        """
        from oryxnb.datasets.freshness import state_of_read, state_under_first_reader

        return state_of_read(subject) if state_under_first_reader(subject) == state else state

    def is_vouched_for(self, node: Node, kind: str) -> bool:
        """Whether the user has said what something unchecked depends on. An age says nothing of a global."""
        spec = node.spec
        is_tracked = bool(spec.tracks or spec.tracked_paths or self._keys.of_classes[spec].probes)
        return is_tracked or (spec.max_age is not None and kind != "value")

    def upgrades(self, versions: str) -> list[tuple[str, str, str]]:
        """Each library that has another version now: its name, that of then, and that of now."""
        if versions not in self._upgrades:
            found = [
                (name, then, installed().version(name)) for name, then in read_versions(versions).items()
            ]
            self._upgrades[versions] = [
                each
                for each in found
                if each[1] != each[2] and not self._database.text(accepted_upgrade(*each))
            ]
        return self._upgrades[versions]

    def _is_as_left(self, node: Node, kind: str, path: str, state: str, made: int) -> bool:
        if self.purpose is Purpose.LOAD and (kind != "output" or self.writers.is_written_later(node, path)):
            return True
        if self.holds_for_any_task(f"{kind}:{path}", state):
            self.writers.on_disk[path] = node
            return True
        return self.writers.has_moved_on(node, kind, path, made)

    def _is_untouched(self, node: Node, label: str, state: str) -> bool:
        now = opaque.state_of(label, self._keys.fingerprint(node).opaque.get(label))
        return opaque.agree(state, now, is_strict=self.purpose is Purpose.RUN)

    def ask(self, node: Node, read: str) -> str:
        """What a function given to `track=`, or an expression given to `self.track`, answers now."""
        kind, _, subject = read.partition(":")
        if kind == "tracked":
            probe = self._keys.fingerprint(node).probes.get(subject)
            return probe[0].ask(probe[1], node.task) if probe else ""
        track = node.spec.tracks[int(subject)]
        arguments = track.arguments(node.task)
        question = (id(track.function), answer_digest((arguments,)))
        if question not in self._answers:
            try:
                self._answers[question] = answer_digest((track.function(**arguments),))
            except Exception as error:  # the user's own code
                self._answers[question] = error
        if isinstance(given := self._answers[question], Exception):
            raise given
        return given

    def _answers_as_before(self, node: Node, read: str, state: str) -> bool:
        try:
            return answer(node, read, lambda: self.ask(node, read)) == state
        except Exception as error:  # the user's own code
            if self.purpose is Purpose.LOAD and (node, read) not in self.errors:
                message = f"{node.id} may be out of date: what it tracks raised {type(error).__name__}."
                warn_user(message)
            self.errors[node, read] = error
            return self.purpose is Purpose.LOAD
