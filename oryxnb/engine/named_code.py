"""A pickle holds the user's classes and functions by name, so it loads with today's.

A record notes what each of them was, so that an earlier result is never mixed with later code.
"""

from __future__ import annotations

import sys
from collections.abc import Container, Mapping

from oryxnb.fingerprint import contents
from oryxnb.fingerprint.slots import Slots
from oryxnb.store import RunRecord, pickling
from oryxnb.store.pickling import Name
from oryxnb.tasks.base import reach

_AS_IT_WAS = "named code"  # in a record's notes: by name, the parts that it reached
_NOT_CODE = ("today's date", "sys.argv")
_DIGITS = 12
Parts = dict[str, str]


def _needs(record: RunRecord) -> dict[str, list[Name]]:
    """By output, the names in its pickle."""
    notes = record.notes
    needs = notes.get("needs") or {output.name: notes.get("names", ()) for output in record.outputs}
    return {output: [(module, name) for module, name in names] for output, names in needs.items() if names}


class NamedCode:
    """What names stand for now."""

    def __init__(self, slots: Slots) -> None:
        self._slots, self._found = slots, dict[Name, Parts]()

    def _parts(self, name: Name) -> Parts:
        """Empty if nothing has that name."""
        if name not in self._found:
            if name[0] not in sys.modules:
                contents.local_module(name[0], None)  # which only unpickling would have imported
            parts = {}
            if (item := pickling.lookup(*name, required=False)) is not None:
                value = self._slots.digested(item)
                parts = reach(self._slots).from_code(value.code).parts
                parts |= {} if pickling.name_of(item) else {name[1]: value.digest}
            self._found[name] = {
                label: part[:_DIGITS] for label, part in parts.items() if label not in _NOT_CODE
            }
        return self._found[name]

    def noted(self, record: RunRecord) -> RunRecord:
        """The record, as one that goes with the present code."""
        if not record.annotations or not (needs := _needs(record)):
            return record
        parts = {":".join(name): self._parts(name) for names in needs.values() for name in names}
        return record.noting(**{_AS_IT_WAS: parts})

    def changes(
        self, record: RunRecord, own_parts: Mapping[str, str], ignored: Container[str]
    ) -> dict[str, dict[Name, str]]:
        """By output, the names that now stand for other code, each with what has changed.

        A record from an earlier oryxnb has only `own_parts`, those of its task's code, to go by.
        """
        found: dict[str, dict[Name, str]] = {}
        for output, names in _needs(record).items():
            for name in names:
                now, then = self._parts(name), record.notes.get(_AS_IT_WAS, {}).get(":".join(name))
                verb = "may have changed" if then is None else "has changed"
                if then is None:
                    then = {label: own_parts.get(label, "")[:_DIGITS] for label in now}
                labels = [
                    each for each in now | then if now.get(each) != then.get(each) and each not in ignored
                ]
                labels.sort(key=lambda label: (label not in now or label not in then, label[-2:] != "()"))
                if not now:
                    found.setdefault(output, {})[name] = f"{name[1]} is not defined now"
                elif labels:
                    is_itself = labels[0].removeprefix("class ").removesuffix("()").split(".")[0] == name[1]
                    subject = labels[0] if is_itself else f"{labels[0]}, which {name[1]} uses,"
                    found.setdefault(output, {})[name] = f"{subject} {verb}"
        return found


def refusals(changes: dict[str, dict[Name, str]], result: str, otherwise: str) -> dict[str, str]:
    """By output, why it can't be loaded."""
    return {
        output: f"{result} can't be loaded as it was. It holds only the name of "
        f"{' and '.join(name for _, name in changed)}, and {'; '.join(changed.values())}. "
        f"Put the earlier code back, run it, and load again. {otherwise}"
        for output, changed in changes.items()
    }
