"""What tasks may have done to servers and to values that can't be checked.

Such a task's output does not tell all that it did. So a result that also depends on the outside stands only
until one of them upstream, or another version of its own task, has run.
"""

from __future__ import annotations

import re
from collections.abc import Container

from oryxnb.engine.graph import Node
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord

_WRITING_NAME = r"^(to_sql|to_gbq|write_database|register|commit|post|put|patch|upload.*|insert.*|put_.*)$"
_WRITING_QUERY = r"(?i)(^|;)\s*(create|insert|update|delete|drop|alter|truncate|merge|copy|replace)\s"


class Contacts:
    """When each task last reached the outside in this kernel."""

    def __init__(self) -> None:
        self.by_key: dict[str, int] = {}
        self.writers: dict[str, dict[str, int]] = {}  # by family, the same of those whose code writes there

    def note(self, node: Node, fingerprint: Fingerprint, created_ns: int) -> None:
        self.by_key[node.key] = created_ns
        if node.spec.significant and _writes(fingerprint):
            self.writers.setdefault(node.name, {})[node.key] = created_ns


def _writes(fingerprint: Fingerprint) -> bool:
    return any(re.search(_WRITING_NAME, name) for name in fingerprint.mentions) or any(
        re.search(_WRITING_QUERY, text) for text in fingerprint.strings
    )


def overtaken_by(node: Node, record: RunRecord, planned: Container[str]) -> str | None:
    """The task that has reached the outside since this result was made. `planned` has the plan's keys."""
    contacts, made = kernel[Contacts], record.created_ns
    if contacts.by_key.get(node.key, 0) > made:
        return "another version of it"
    for key, created in contacts.writers.get(node.name, {}).items():
        if created > made and key not in planned:
            return key
    pending, seen = list(node.inputs), set(node.inputs)
    for each in pending:
        if contacts.by_key.get(each.key, 0) > made:
            return each.id
        if each.key not in contacts.by_key:  # or else it answers for those above it
            pending += (new := [above for above in each.inputs if above not in seen])
            seen.update(new)
    return None
