"""`why`: what changed, by name, with the code's diff and what can't be checked."""

from __future__ import annotations

from oryxnb.engine.graph import Node, build
from oryxnb.engine.plan import Plan
from oryxnb.engine.reasons import causes
from oryxnb.fingerprint import secrets
from oryxnb.tasks.handles import id_of
from oryxnb.tasks.waiting import Each
from oryxnb.workflow.results import Drawn

_MOST_SHOWN = 10
_MOST_ROOTS = 3


class Why:
    """One task's part of an explanation."""

    def __init__(self, plan: Plan, node: Node, awaited: Node | None = None) -> None:
        """`awaited` is the task that must run to tell whether a fan-out still has this one."""
        cache = plan.cache
        self.task, self.status = _name(node), node.status
        self.reasons = [node.reason] if node.reason else []
        self.diff, self.error = "", node.last.error if node.last and node.status == "failed" else ""
        self.is_kernel_only = node.is_kernel_only
        reads = node.last.reads if node.last else {}
        self.files = [
            read.partition(":")[2] for read in reads if read.startswith(("file:", "database:", "contents:"))
        ]
        values = cache.keys.fingerprint(node).opaque if node.spec.runs else {}
        self.untracked = [
            f"{label} ({type(slot.value.opaque[0]).__name__})" for label, slot in values.items()
        ]
        self.untracked += [read.partition(":")[2] for read in reads if read.startswith("unchecked:")]
        self.limit = _limit(node, self.untracked)
        if node.status == "stale" and (before := cache.last_success(node)):
            self.reasons = [*map(str, causes(cache, node, before)), *_root_causes(node.inputs)]
            self.diff = code_diff(plan, before.code, node)
        elif node.status == "waiting":
            self.reasons += _root_causes(node.inputs)
        elif awaited and node.status == "complete":
            self.status, self.is_kernel_only = "waiting", False
            self.reasons = [
                f"its item comes from {awaited.id}, which must run first",
                *_root_causes([awaited]),
            ]

    def __str__(self) -> str:
        lines = [f"{self.task} is {self.status}{':' if self.reasons else '.'}"]
        lines += [f"  {reason}" for reason in self.reasons[:_MOST_SHOWN]]
        lines += [f"  ... and {len(self.reasons) - _MOST_SHOWN} more"] * (len(self.reasons) > _MOST_SHOWN)
        lines += [f"  {self.limit}"] * bool(self.limit and not self.is_kernel_only)
        return "\n".join(lines)


def _name(node: Node) -> str:
    """A fan-out that is asked about by name is in the plan twice, and its second node has a number."""
    return id_of(node.task) if isinstance(node.task, Each) else node.id


def _children(node: Node) -> list[Node]:
    return [each for each in node.inputs if each not in node.fan.sources] if node.fan else []


def _awaited(plan: Plan) -> dict[Node, Node]:
    """The children that waiting fan-outs last had and nothing else needs, each with its item's source."""
    found: dict[Node, Node] = {}
    owners = set()
    for owner in plan.nodes:
        sources = {each.id: each for each in owner.fan.sources if not each.result} if owner.fan else {}
        if not sources:
            continue
        owners.add(owner)
        unopened = {node.id: node.task for node in build([owner.task])[0]}
        for box in (task for task in unopened.values() if isinstance(task, Each)):
            for source in sources.keys() & map(id_of, box.item_sources):
                old = [each for each in _children(owner) if each.name == box.task_family]
                found |= {each: sources[source] for each in old if each.id not in unopened}
    roots = set(plan.roots)
    return {
        node: source
        for node, source in found.items()
        if node not in roots and owners.issuperset(plan.dependents[node.index])
    }


def _limit(node: Node, untracked: list[str]) -> str:
    """What follows from the things that a task reads and that can't be checked again."""
    if node.is_kernel_only:
        return f"It is {node.reason}."
    if not untracked:
        return ""
    outcome = (
        "Its track= or max_age decides when it runs again."
        if node.status == "complete"
        else "Unless track= or max_age covers that, its result lasts only until the kernel restarts."
    )
    return f"Can't be checked: {', '.join(untracked)}. {outcome}"


def has_own_reason(node: Node) -> bool:
    """A task that waits although its inputs are all there is waiting on a cell."""
    return node.status != "complete" and (
        node.status != "waiting" or all(each.result for each in node.inputs)
    )


def _root_causes(nodes: list[Node]) -> list[str]:
    """Of those that must run, here or further up, for a reason of their own."""
    pending, found = [node for node in dict.fromkeys(nodes) if node.result is None], []
    seen = set(pending)
    for each in pending:
        if has_own_reason(each):
            found.append(each)
        if each.status not in ("waiting", "stale"):
            continue
        blockers = [upstream for upstream in each.inputs if upstream.result is None and upstream not in seen]
        seen.update(blockers)
        pending += blockers
    more = [f"and {len(found) - _MOST_ROOTS:,} more"] * (len(found) > _MOST_ROOTS)
    return [f"{each.id} is {each.status}: {each.reason}" for each in found[:_MOST_ROOTS]] + more


def code_diff(plan: Plan, code: str, node: Node) -> str:
    import difflib

    cache = plan.cache
    fingerprint, stored = cache.keys.fingerprint(node), cache.keys.manifest(code)["parts"]
    lines: list[str] = []
    for label in cache.keys.differences(code, fingerprint):
        if label in fingerprint.sources and label in stored:
            texts = (
                cache.database.text(stored[label]),
                secrets.source_to_store(fingerprint.sources[label]),
            )
            if not all(texts):  # one side had only bytecode
                continue
            before, after = (secrets.source_restored(each).splitlines() for each in texts)
            lines += difflib.unified_diff(
                before, after, f"{label}, when it ran", f"{label}, now", lineterm=""
            )
    return "\n".join(lines)


class Explanation(Drawn):
    """`tasks` has a `Why` for each task asked about, up to a limit, those that are not complete first."""

    def __init__(self, plan: Plan, nodes: list[Node]) -> None:
        nodes = [
            each for node in nodes for each in (isinstance(node.task, Each) and _children(node)) or [node]
        ]
        nodes, awaited = list({_name(node): node for node in nodes}.values()), _awaited(plan)
        self.count = len(nodes)
        self.tasks = [
            Why(plan, node, awaited.get(node))
            for node in sorted(nodes, key=lambda node: (node.status == "complete", node not in awaited))[
                :_MOST_SHOWN
            ]
        ]
        self.reasons = list(dict.fromkeys(reason for each in self.tasks for reason in each.reasons))
        self.untracked = list(dict.fromkeys(item for each in self.tasks for item in each.untracked))
        self.diff = "\n".join(dict.fromkeys(each.diff for each in self.tasks if each.diff))

    def __str__(self) -> str:
        more = [f"... and {self.count - len(self.tasks):,} more tasks"] * (self.count > len(self.tasks))
        return "\n".join([*map(str, self.tasks), *more, *(["", self.diff] if self.diff else [])])

    def __contains__(self, text: str) -> bool:
        return text in str(self)
