"""A result's key: the task's identity, its code fingerprint, and its wiring."""

from __future__ import annotations

import enum
import json
import re
from operator import attrgetter
from typing import Any

from oryxnb.engine import handoffs
from oryxnb.engine.graph import Node
from oryxnb.engine.replays import Replays
from oryxnb.fingerprint import secrets
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.slots import Slots
from oryxnb.fingerprint.values import digest_text, digest_value
from oryxnb.store import Record, pickling
from oryxnb.store.database import Database
from oryxnb.tasks.base import deep_digest, reach
from oryxnb.tasks.definitions import home_of
from oryxnb.tasks.spec import SETTINGS, Spec

_BOOKKEEPING = frozenset({"_id", "_spec", "_given", "param_kwargs", "_objects", "_home", "path", "flows"})
_annotations = attrgetter("annotations")


class Keys:
    """The fingerprints of one plan's classes, and how stored ones compare with them."""

    def __init__(self, database: Database, flows: Any, reuse_large: bool) -> None:
        self.slots = Slots(reuse_large)
        self.flows = flows
        self.replayed = Replays()
        self.has_handoffs = False
        self._database = database
        self._fingerprints: dict[Spec, Fingerprint] = {}
        self._manifests: dict[str, dict[str, Any]] = {}
        self._given: dict[Node, handoffs.Given] = {}
        self._evaluators: set[Spec] = set()
        self._named: dict[str, str] = {}
        self._exact: dict[Fingerprint, bool] = {}
        self._differences: dict[tuple[str, Fingerprint], tuple[str, ...]] = {}

    def fingerprint(self, spec: Spec) -> Fingerprint:
        found = self._fingerprints.get(spec)
        if found is None:
            found = self._fingerprints[spec] = reach(self.slots).from_task(
                spec.cls, spec.ignore_globals, SETTINGS
            )
            if spec.code_version is not None:
                found.parts, found.sources = {"code_version": digest_value(spec.code_version)}, {}
                found.shown = {"code_version": str(spec.code_version)}
            elif "flows" in found.mentions:
                found.parts["an attached flow"] = deep_digest(self.flows, self.slots)
            if found.names_in_text:
                self._evaluators.add(spec)
            found.seal()
        return found

    def forget(self) -> None:
        """Values have changed, so fingerprints must be put together again."""
        self._fingerprints = {}
        self._exact.clear()
        self._differences.clear()

    def wiring(self, node: Node, inputs: list[Record]) -> str:
        task = node.task
        own = ""
        if task._objects or len(task.__dict__) > len(task.param_kwargs) + 4 or node.spec in self._evaluators:
            own = self._own_values(node)
        if not inputs:
            return f"{node.epoch}{own}"
        if self._given or any(map(_annotations, inputs)):
            given = handoffs.histories(node, inputs, self._given)
            slots = handoffs.received(given, self.fingerprint(node.spec)) if given else ()
            own += "".join(given[slot.label] for slot in slots)
        contents = "\n".join(self._contents(inputs))
        return digest_text(f"{node.shape}{node.groups}{contents}\n{node.epoch}{own}")

    def marks(self, inputs: list[Record]) -> str:
        """Eight characters for each input, enough to name the one that has changed."""
        return "".join([digest_text(content)[:8] for content in self._contents(inputs)])

    def _contents(self, inputs: list[Record]) -> list[str]:
        return [
            f"{each.task}{each.digest}{self._code_in(each) if each.annotations else ''}" for each in inputs
        ]

    def _own_values(self, node: Node) -> str:
        """What the instance holds that its identity does not spell out."""
        task = node.task
        values = {
            name: value
            for name, value in vars(task).items()
            if name not in _BOOKKEEPING and name not in task.param_kwargs
        }
        values |= {name: value for name, value in node.values.items() if isinstance(value, enum.Enum)}
        if node.spec in self._evaluators:  # a parameter such as "amount > @LIMIT" names a global
            words = {
                word
                for text in node.values.values()
                if isinstance(text, str)
                for word in re.findall(r"@(\w+)", text)
            }
            values |= {f"@{word}": home_of(node.spec.cls).get(word) for word in sorted(words)}
        return deep_digest(values, self.slots) if values else ""

    def _code_in(self, record: Record) -> str:
        """A stored object behaves as its class now says, so that class is part of the input."""
        names = record.notes.get("names")
        if names and (key := repr(names)) not in self._named:
            found = filter(None, (pickling.lookup(module, name, required=False) for module, name in names))
            self._named[key] = deep_digest(list(found), self.slots)
        return self._named[key] if names else ""

    def manifest(self, code: str) -> dict[str, Any]:
        if code not in self._manifests:
            self._manifests[code] = json.loads(self._database.text(code) or '{"parts": {}, "shown": {}}')
        return self._manifests[code]

    def texts(self, fingerprint: Fingerprint) -> dict[str, str]:
        """What to store of a fingerprint, so that a later change can be named and shown."""
        manifest = self._manifests[fingerprint.digest] = {
            "parts": fingerprint.parts,
            "shown": fingerprint.shown,
        }
        sources = {
            fingerprint.parts[label]: secrets.source_to_store(source)
            for label, source in fingerprint.sources.items()
        }
        return {fingerprint.digest: json.dumps(manifest), **sources}

    def is_exact(self, fingerprint: Fingerprint) -> bool:
        """Whether only this very digest can stand for the fingerprint."""
        if self.replayed or fingerprint.optional:
            return False
        if fingerprint not in self._exact:
            self._exact[fingerprint] = not any(slot.stands_for for slot in fingerprint.slots.values())
        return self._exact[fingerprint]

    def differences(self, code: str, fingerprint: Fingerprint) -> tuple[str, ...]:
        """The parts in which stored code differs from the present, apart from runs' own doing."""
        if (code, fingerprint) not in self._differences:
            changed = () if code == fingerprint.digest else self._changed_parts(code, fingerprint)
            self._differences[code, fingerprint] = tuple(changed)
        return self._differences[code, fingerprint]

    def _changed_parts(self, code: str, fingerprint: Fingerprint) -> list[str]:
        stored = self.manifest(code)["parts"]
        changed, drifted = [], False
        for label, digest in fingerprint.parts.items():
            if stored.get(label, digest) != digest:
                slot = fingerprint.slots.get(label)
                if slot and (stored[label] in slot.stands_for or self.replayed.include(stored[label], slot)):
                    drifted = True
                else:
                    changed.append(label)
        if not drifted:  # a value that a run filled may bring code of its own
            changed += [
                label
                for label in fingerprint.parts
                if label not in stored and label not in fingerprint.optional
            ]
            changed += [label for label in stored if label not in fingerprint.parts]
        return changed

    def replay(self, record: Record) -> None:
        self.has_handoffs |= "gave" in record.notes
        if "left" in record.notes:
            self.replayed.add(record)
            self._differences.clear()


def scrubbed(text: str, node: Node, fingerprint: Fingerprint) -> str:
    if not text:
        return text
    for source in fingerprint.sources.values():
        secrets.source_to_store(source)  # which notes the secrets that are written in it
    hidden = [(name, value) for name, value in node.task.param_kwargs.items()]
    globals_ = [
        item
        for namespace in fingerprint.namespaces.values()
        for item in list(namespace.items())
        if type(item[1]) is str and item[0][0] != "_"
    ]
    return secrets.scrub(
        text, [*((label, slot.held) for label, slot in fingerprint.slots.items()), *hidden, *globals_]
    )
