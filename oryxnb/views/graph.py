"""A plan as the boxes and edges to draw, with fan-outs folded. Statuses play no part in the shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from os.path import commonprefix
from typing import TYPE_CHECKING, NamedTuple

from oryxnb.views import words

if TYPE_CHECKING:
    from oryxnb.engine.graph import Node
    from oryxnb.engine.plan import Plan
    from oryxnb.store.records import RunRecord

_LARGEST_OPEN_FAMILY = 12
_READABLE_BOXES = 60  # past this, smaller families fold too
_MOST_BOXES = 300  # past this, unrelated tasks fold together, into `_BLOCKS` boxes
_BLOCKS = 12
_LONGEST_NAME = 36
_LONGEST_VALUE = 22
_LINE_LENGTH = 28


class State(NamedTuple):
    """What changes about a task while its box stays where it is."""

    status: str
    seconds: float | None = None
    rows: int | None = None
    kernel_only: str = ""  # if its result is: since when, why, and what would make it last
    note: str = ""  # a word more for its box
    set_aside: int = 0  # records that a flow left out of the result


def state_of(status: str, record: RunRecord, kernel_only: str = "") -> State:
    return State(status, record.seconds, record.rows, kernel_only, set_aside=record.notes.get("set aside", 0))


def set_aside_in(states: Iterable[State]) -> str:
    count = sum(state.set_aside for state in states)
    return f"{words.counted(count, 'record')} set aside" * bool(count)


def states_of(plan: Plan) -> list[State]:
    """By node index."""
    return [
        state_of(node.status, last, node.reason * node.is_kernel_only)
        if (last := node.last) and (last.digest or node.status == "failed")  # a failure's time is no result's
        else State(node.status)
        for node in plan.nodes
    ]


def for_saving(states: Iterable[State]) -> list[State]:
    """A saved picture outlives the run, and nothing can redraw it once the kernel has gone."""
    return [State("unfinished") if state.status == "running" else state for state in states]


@dataclass(frozen=True)
class Box:
    """One task, or a fold of several."""

    key: str
    title: str
    params: tuple[str, ...]  # lines of text: the parameters that tell it from its siblings
    members: Sequence[Node]
    revealed: bool = False  # taken out of a fold

    @property
    def folded(self) -> bool:
        return len(self.members) > 1

    def counts(self, states: Sequence[State]) -> Counter[str]:
        return Counter([states[node.index].status for node in self.members])

    def caption(self, states: Sequence[State]) -> tuple[str, str]:
        """The box's status, and its last line of text."""
        if self.folded:
            counts = self.counts(states)
            return min(counts, key=words.URGENCY.__getitem__), words.tally(counts)
        state = states[self.members[0].index]
        if state.set_aside:  # in place of the time, for which there is no room
            return state.status, f"{words.figures(None, state.rows)} · {state.set_aside:,} set aside"
        figures = words.figures(state.seconds, state.rows) or state.status
        return state.status, f"{figures} · {state.note}" if state.note else figures

    def kernel_only(self, states: Sequence[State]) -> str:
        """What to say if any of its results will not outlive the kernel."""
        found = [text for node in self.members if (text := states[node.index].kernel_only)]
        return f"{len(found):,} of them, such as: {found[0]}" if found and self.folded else "".join(found)


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    edges: list[tuple[int, int]]  # positions in `boxes`, from an input to what reads it
    box_of: list[int]  # by node index
    labels: dict[tuple[int, int], str] = field(default_factory=dict)  # of the edges that leave cells


def families(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    by_name: dict[str, list[Node]] = {}
    for node in nodes:
        by_name.setdefault(node.name, []).append(node)
    return by_name


def fold(plan: Plan, revealed: Collection[str] = ()) -> Graph:
    """`revealed` holds the ids of tasks that get a box of their own, whatever else is folded."""
    by_name = families(plan.nodes)
    boxes = _family_boxes(by_name, revealed)
    if sum(not box.revealed for box in boxes) > _MOST_BOXES:
        boxes = _block_boxes(boxes)
    box_of = [0] * len(plan.nodes)
    for position, box in enumerate(boxes):
        for node in box.members:
            box_of[node.index] = position
    edges = {(box_of[source.index], box_of[node.index]) for node in plan.nodes for source in node.inputs}
    return Graph(boxes, sorted(edge for edge in edges if edge[0] != edge[1]), box_of)


def _family_boxes(by_name: dict[str, list[Node]], revealed: Collection[str]) -> list[Box]:
    def count(largest: int) -> int:
        return sum(len(family) if len(family) <= largest else 1 for family in by_name.values())

    largest_open = next((n for n in range(_LARGEST_OPEN_FAMILY, 2, -1) if count(n) <= _READABLE_BOXES), 2)
    boxes = []
    for name, family in by_name.items():
        title = words.one_line(name, _LONGEST_NAME)
        hidden = [node for node in family if node.id not in revealed] if revealed else family
        folds = len(family) > largest_open and len(hidden) > 1
        shown = [node for node in family if node.id in revealed] if folds else family
        telling = telling_params(family) if shown else {}
        for node in shown:
            lines = _wrap(param_words(node, telling) + _fanned_words(node))
            boxes.append(Box(node.id, title, lines, [node], node.id in revealed))
        if folds:
            boxes.append(Box(f"{name} ×", f"{title} × {len(hidden):,}", (), hidden))
    return boxes


def _block_boxes(boxes: list[Box]) -> list[Box]:
    hidden = [box for box in boxes if not box.revealed]
    blocks: list[Box] = []
    for start, stop in pairwise(len(hidden) * part // _BLOCKS for part in range(_BLOCKS + 1)):
        members = [node for box in hidden[start:stop] for node in box.members]
        span = words.one_line(f"{members[0].name} … {members[-1].name}", _LONGEST_NAME)
        blocks.append(Box(f"× {len(blocks)}", words.counted(len(members), "task"), (span,), members))
    return [box for box in boxes if box.revealed] + blocks


def telling_params(family: Sequence[Node]) -> dict[str, int]:
    """The parameters that differ within a family, and how much of their values' start to leave out."""
    params = [node.params for node in family]
    telling = {}
    for name in params[0]:
        values = list({each.get(name, "") for each in params})
        if len(values) > 1:
            excess = max(map(len, values)) - _LONGEST_VALUE
            shared = len(commonprefix(values))  # noqa: RUF071 (these are not paths)
            telling[name] = min(shared, excess + 1) if excess > 0 else 0
    return telling


def param_words(node: Node, telling: dict[str, int]) -> list[str]:
    params = node.params
    return [
        words.one_line(name, _LONGEST_VALUE)
        + "="
        + words.one_line("…" * bool(skip) + params.get(name, "")[skip:], _LONGEST_VALUE)
        for name, skip in telling.items()
    ]


def _fanned_words(node: Node) -> list[str]:
    """On the box of a fan-out whose items are not known yet."""
    is_box = node.fan and node in node.fan.boxes
    names = [source.name for source in node.fan.sources] if node.fan and is_box else []
    return [words.one_line(f"for each of {name}", _LINE_LENGTH) for name in names]


def _wrap(params: list[str]) -> tuple[str, ...]:
    lines: list[str] = []
    for param in params:
        if lines and len(lines[-1]) + len(param) < _LINE_LENGTH:
            lines[-1] += f", {param}"
        else:
            lines.append(param)
    return tuple(lines)
