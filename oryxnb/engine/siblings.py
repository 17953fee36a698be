"""Telling a task that has never run from the one that ran before its parameters were edited."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable

from oryxnb.engine.graph import MADE_UP, Node
from oryxnb.fingerprint.secrets import HIDDEN
from oryxnb.store import RunRecord
from oryxnb.store.database import Database
from oryxnb.store.migration import fields_of
from oryxnb.tasks.handles import at_their_defaults
from oryxnb.tasks.spec import Spec

_MOST_SIBLINGS = 2000
SHOWN = "shown"  # a record's note
_Spelled = dict[str, str]


def spelled_in(key: str) -> _Spelled:
    """The text of each parameter in a stored key."""
    fields = fields_of(key[: key.rindex(")") + 1])[1]
    return {name: HIDDEN if text.startswith("<hidden") else text for name, text in fields}


def shown_for_digests(node: Node) -> _Spelled:
    """How to show the parameters that a key has only a digest of, such as an estimator, by that digest."""
    spelled = spelled_in(node.key)
    return {
        spelled[name]: text
        for name, text in node.params.items()
        if spelled.get(name, HIDDEN) != HIDDEN and spelled[name].startswith("<") and " at 0x" not in text
    }


def readable(records: Iterable[RunRecord]) -> _Spelled:
    """What these records show for each digest, unless that would make two values look the same."""
    shown = {digest: text for each in records for digest, text in each.notes.get(SHOWN, {}).items()}
    counts = Counter(shown.values())
    return {digest: text for digest, text in shown.items() if counts[text] == 1}


def _apart_from(names: Container[str], spelled: _Spelled) -> frozenset[tuple[str, str]]:
    return frozenset(field for field in spelled.items() if field[0] not in names)


class Siblings:
    """The stored tasks of a plan's families that are not among the `planned` ones."""

    def __init__(self, database: Database, planned: Container[str]) -> None:
        self._database, self._planned = database, planned
        self._stored: dict[str, list[str]] = {}
        self._names: dict[Spec, tuple[list[str], list[str]]] = {}  # the parameters added, and removed
        self._alike: dict[tuple[str, frozenset[str]], dict[frozenset[tuple[str, str]], _Spelled]] = {}

    def difference(self, node: Node) -> str:
        """Words to follow "never run", if an edit to its parameters explains that."""
        return self.other_names(node) or self._other_defaults(node)

    def other_names(self, node: Node) -> str:
        """Those words, if the family's last task had other parameters than it has now."""
        if not (stored := self._of(node.name)):
            return ""
        if node.spec not in self._names:
            last = self._database.last_used(node.name, 1)
            then, now = spelled_in((last or stored)[0]), spelled_in(node.key)
            self._names[node.spec] = (
                [name for name in now if name not in then],
                [name for name in then if name not in now],
            )
        added, removed = (", ".join(names) for names in self._names[node.spec])
        if added and removed:
            return f" with the parameter {added} (it last ran with {removed})"
        if added or removed:
            return f" since it {'gained' if added else 'lost'} the parameter {added or removed}"
        return ""

    def _other_defaults(self, node: Node) -> str:
        """Those words, if a stored task differs only where this one has its defaults."""
        has_defaults = any(each.has_task_value() for each in node.spec.parameters.values())
        if not (has_defaults and (stored := self._of(node.name))):
            return ""
        if not (defaults := frozenset(at_their_defaults(node.task))):
            return ""
        if (node.name, defaults) not in self._alike:
            self._alike[node.name, defaults] = {
                _apart_from(defaults, each): each for each in map(spelled_in, stored[::-1])
            }
        now = spelled_in(node.key)
        then = self._alike[node.name, defaults].get(_apart_from(defaults, now), {})
        names = [name for name in now if then.get(name, now[name]) != now[name]]
        new, old = (", ".join(f"{name}={each[name]}" for name in names) for each in (now, then))
        return f" with {new} (it last ran with {old})" if names else ""

    def _of(self, family: str) -> list[str]:
        if family not in self._stored:
            keys = self._database.last_used(family, _MOST_SIBLINGS)
            others = [key for key in keys if key not in self._planned and not key.endswith(MADE_UP)]
            self._stored[family] = others
        return self._stored[family]
