"""A result's key: the task's identity, its code fingerprint, and its wiring."""

from __future__ import annotations

import dataclasses
import enum
import json
import os
import re
import sys
from functools import cache
from typing import Any

from oryxnb.engine.graph import MADE_UP, Node
from oryxnb.engine.named_code import NamedCode
from oryxnb.fingerprint import contents, dates, secrets
from oryxnb.fingerprint.code import Fingerprint, reads_names_in_text
from oryxnb.fingerprint.distributions import third_party
from oryxnb.fingerprint.slots import Key, Slots
from oryxnb.fingerprint.values import digest_text, digest_value
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord, pickling
from oryxnb.store.database import Database
from oryxnb.store.location import file_of
from oryxnb.tasks import handles
from oryxnb.tasks.base import deep_digest, reach
from oryxnb.tasks.identity import spell
from oryxnb.tasks.spec import SETTINGS, Spec
from oryxnb.tracking import setups
from oryxnb.tracking.changes import Journal, Standing
from oryxnb.tracking.texts import texts_in

HOME = "<file>"  # in a manifest's `shown`, the file that defines the task
OWN = "<own {}>"  # there too, for a dataclass object: its class, and a digest of what is not a default


class Keys:
    """The fingerprints of one plan's tasks, and how stored ones compare with them."""

    def __init__(
        self, database: Database, nodes: list[Node], specs: list[Spec], flows: Any, reuse_large: bool
    ) -> None:
        self.slots, self.flows = Slots(reuse_large), flows
        self.planned: set[str] = set()  # filled when first wanted
        self._database, self._nodes = database, nodes
        self._manifests: dict[str, dict[str, Any]] = {}
        self._classes_in_outputs: dict[str, str] = {}
        self.read_lists: set[Key] = set()
        self.take_on(specs)

    def take_on(self, specs: list[Spec]) -> None:
        """The plan's classes, at first and whenever it has gained one or its order has changed."""
        self._specs = [spec for spec in specs if spec.runs]
        self.start_again()
        logs = {key for each in self.of_classes.values() for key in each.logs}
        if read := logs.intersection(self.slots.by_key):  # a list that some task reads is no log
            self.read_lists = read
            self.start_again()

    def __contains__(self, key: object) -> bool:
        """Whether a task of the plan has this key."""
        if not self.planned:
            self.planned.update(node.key for node in self._nodes)
        return key in self.planned

    def start_again(self) -> None:
        """Put the fingerprints together from what the slots hold now."""
        self._setups, self.named_code = cache(setups.in_force), NamedCode(self.slots)
        self.of_classes = {spec: self._walk(spec, self.slots, ()) for spec in self._specs}
        self._of_tasks: dict[Any, Fingerprint] = {}
        self._differences: dict[tuple[str, Fingerprint], tuple[str, ...]] = {}
        self._take_texts = {
            spec
            for spec, found in self.of_classes.items()
            if spec.parameters and (reads_names_in_text(found) or third_party(found.modules))
        }
        self._with_generators = {spec for spec, found in self.of_classes.items() if found.has_generators}
        order = {node.id: node.index for node in self._nodes} if kernel[Journal] else {}
        read = {key for each in self.of_classes.values() for key in each.looks_into}
        self.standing = Standing(self.slots, order, {spec.name for spec in self._specs}, read)

    def _walk(self, spec: Spec, slots: Slots, texts: tuple[str, ...]) -> Fingerprint:
        found = reach(slots).from_task(
            spec.cls, spec.ignore_globals, SETTINGS, self.read_lists, texts, self._setups
        )
        if spec.format not in ("auto", "pickle", "json", "markdown"):
            found.modules.add("pandas")
        if spec.code_version is not None:
            found.parts, found.sources = {"code_version": digest_value(spec.code_version)}, {}
            found.shown = {"code_version": secrets.scrub(str(spec.code_version))}
        elif "flows" in found.mentions:
            found.parts["an attached flow"] = deep_digest(self.flows, slots)
        if spec.tracks or spec.tracked_paths:
            found.parts["track="] = digest_value([len(spec.tracks), spec.tracked_paths])
        for label, slot in found.slots.items():
            if own := _apart_from_defaults(slot.held):
                found.shown[OWN.format(label)] = own
        found.shown[HOME] = os.path.basename(file_of(spec.cls.__module__))
        return found.seal()

    def fingerprint(self, node: Node) -> Fingerprint:
        """With the globals as this task would find them, and those that its parameters name."""
        spec = node.spec
        if not self.standing.changes and spec not in self._take_texts:
            return self.of_classes[spec]
        number, earlier = self.standing.view(node.index)
        texts = self._telling_texts(node) if spec in self._take_texts else ()
        if not earlier and not texts:
            return self.of_classes[spec]
        if (spec, number, texts) not in self._of_tasks:
            self._of_tasks[spec, number, texts] = self._walk(spec, self.slots.with_earlier(earlier), texts)
        return self._of_tasks[spec, number, texts]

    def _telling_texts(self, node: Node) -> tuple[str, ...]:
        """The words of a task's parameters that ask for the date, or name a global as a formula does."""
        given = [
            value for value in node.task.param_kwargs.values() if isinstance(value, str | list | tuple | dict)
        ]
        if not given or not (texts := texts_in(given)):
            return ()
        found, words = self.of_classes[node.spec], {"today"} if dates.is_in_text(texts) else set()
        for text in texts if reads_names_in_text(found) else ():
            for word in re.finditer(r"(?i)(?:@|\bfrom\s+|\bjoin\s+)?(\w+)", text):
                words.update([word[0]] * any(word[1] in names for names in found.namespaces.values()))
        return tuple(sorted(words))

    def wiring(self, node: Node, inputs: list[RunRecord]) -> str:
        own = ""
        if handles.may_hold_objects(node.task) or node.spec in self._with_generators:
            own = self._own_values(node)
        if not inputs:
            return f"{node.epoch}{own}"
        contents = "\n".join(self._contents(inputs))
        return digest_text(f"{node.shape}{node.groups}{contents}\n{node.epoch}{own}")

    def marks(self, inputs: list[RunRecord]) -> str:
        """Eight characters for each input, enough to name the one that has changed."""
        return "".join([digest_text(content)[:8] for content in self._contents(inputs)])

    def made_from(self, inputs: list[RunRecord]) -> dict[str, int]:
        """When each input was made whose mark rests on code, and so can't be worked out again later."""
        return {
            self.marks([each]): each.created_ns for each in inputs if each.annotations and self._code_in(each)
        }

    def _contents(self, inputs: list[RunRecord]) -> list[str]:
        return [
            f"{each.task}{each.digest}{self._code_in(each) if each.annotations else ''}" for each in inputs
        ]

    def _own_values(self, node: Node) -> str:
        """What the task can see that its key does not spell out."""
        values = handles.attributes(node.task)
        values |= {name: value for name, value in node.values.items() if isinstance(value, enum.Enum)}
        if node.spec in self._with_generators:
            values["@stream"] = handles.stream_name(node.task)
        return deep_digest(values, self.slots) if values else ""

    def _code_in(self, record: RunRecord) -> str:
        """A stored object behaves as its class now says, so that class is part of the input."""
        names = record.notes.get("names")
        # What a stored lambda reaches, the task that made it has reached too.
        made_by = record.code + record.wiring if "holds code" in record.notes else ""
        return (self.digest_of_named(names) if names else "") + made_by

    def digest_of_named(self, names: list[list[str]]) -> str:
        """Of the user's classes and functions, each given by its module and name."""
        if (key := repr(names)) not in self._classes_in_outputs:
            for module in {module for module, _ in names} - sys.modules.keys():
                contents.local_module(module, None)  # which only unpickling would have imported
            found = [pickling.lookup(module, name, required=False) for module, name in names]
            self._classes_in_outputs[key] = deep_digest(
                [each for each in found if each is not None], self.slots
            )
        return self._classes_in_outputs[key]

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
            fingerprint.parts[label]: secrets.source_to_store(text)
            for label, text in fingerprint.sources.items()
        }
        return {fingerprint.digest: json.dumps(manifest), **sources}

    def differences(self, code: str, fingerprint: Fingerprint) -> tuple[str, ...]:
        """The parts in which stored code differs from the present."""
        if (code, fingerprint) not in self._differences:
            stored = fingerprint.parts if code == fingerprint.digest else self.manifest(code)["parts"]
            now = {
                label: digest
                for label, digest in fingerprint.parts.items()
                if label in stored or label not in fingerprint.optional
            }
            labels = [label for label in now | stored if now.get(label) != stored.get(label)]
            is_versioned = "code_version" in labels  # which stands in for all of the other parts
            self._differences[code, fingerprint] = ("code_version",) if is_versioned else tuple(labels)
        return self._differences[code, fingerprint]


def _apart_from_defaults(value: Any) -> str | None:
    """None unless it is a dataclass object with only plain values."""
    if not dataclasses.is_dataclass(kind := type(value)):
        return None
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    state = {name: getattr(value, name, None) for name in defaults} | getattr(value, "__dict__", {})
    own = {
        name: spell(item, lambda _: "\0")  # in place of a digest, which may be dear
        for name, item in state.items()
        if item is not defaults.get(name, dataclasses.MISSING)
    }
    is_plain = not any("\0" in text for text in own.values())
    return f"{kind.__qualname__} {digest_text(repr(own))}" if is_plain else None


def take_old_keys(database: Database, nodes: list[Node]) -> dict[str, RunRecord]:
    """Give tasks with no record the keys that 0.1.0 stored them under, with a digest for each Path."""
    families = database.families()
    old = {
        node: handles.id_without(node.task, (), paths)
        for node in nodes
        if node.name in families and not node.key.endswith(MADE_UP)
        if (paths := handles.path_parameters(node.task))
    }
    found = database.latest(list(old.values())) if old else {}
    for node, key in old.items():
        if key in found:
            node.key = key
    return found
