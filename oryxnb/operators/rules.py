"""The four rules that a flow must follow, and the order of its steps."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, TypeVar

from oryxnb.errors import suggest
from oryxnb.operators.base import BaseOperator, EndOperator
from oryxnb.operators.errors import FlowError

if TYPE_CHECKING:
    from oryxnb.operators.flow import Flow

Node = TypeVar("Node", bound=Hashable)


def _upstream_first(nodes: Iterable[Node], links: Iterable[tuple[Node, Node]]) -> list[Node]:
    sorter: TopologicalSorter[Node] = TopologicalSorter(dict.fromkeys(nodes, ()))
    for source, target in links:
        sorter.add(target, source)
    return list(sorter.static_order())


def check_rules(flow: Flow) -> list[str]:
    """Raise a FlowError for the first rule that the flow breaks. Else give its steps, upstream first."""
    for name in dict.fromkeys(name for link in flow.edges for name in link):
        if name not in flow.nodes:
            raise FlowError(
                f"A link names the step {name!r}, which is not in the flow.{suggest(name, flow.nodes)} "
                f"To add it: flow.add_operator({name!r}, operator)"
            )
    if len(flow.nodes) < 2:
        has = f"only {next(iter(flow.nodes))}" if flow.nodes else "none"
        raise FlowError(
            f"A flow must have more than one step, and this one has {has}. Try: Step() >> EndOperator()"
        )
    try:
        order = _upstream_first(flow.nodes, flow.edges)
    except CycleError as error:
        loop = error.args[1]
        raise FlowError(
            f"A flow must be acyclic, and this one has a loop: {' >> '.join(loop)}. "
            f"Build it without the link from {loop[-2]} to {loop[-1]}."
        ) from None
    _check_connected(flow)
    for name, successors in flow.successors().items():
        operator = flow.nodes[name]
        if isinstance(operator, EndOperator) and successors:
            raise FlowError(
                f"{successors[0]} comes after {name}, where no record goes on. Link it before {name}."
            )
        if not isinstance(operator, EndOperator) and not successors:
            raise FlowError(
                f"Every path must end with an EndOperator, and one ends at {name}. "
                f"Add >> EndOperator() after {name}."
            )
        if type(operator).execute is BaseOperator.execute and "execute" not in vars(operator):
            raise FlowError(f"{name} has no execute method. Define execute(self, data, context) in it.")
    return order


def _check_connected(flow: Flow) -> None:
    neighbours: dict[str, list[str]] = {name: [] for name in flow.nodes}
    for source, target in flow.edges:
        neighbours[source].append(target)
        neighbours[target].append(source)
    first = flow.edges[0][0] if flow.edges else next(iter(flow.nodes))
    queue = [first]
    while queue:
        queue += neighbours.pop(queue.pop(), ())
    if neighbours:
        apart = next(iter(neighbours))
        raise FlowError(
            f"All steps must be connected, and nothing joins {apart} to {first}. "
            f"Link it with flow.link_operators(..., {apart!r}), or leave it out."
        )


def finalize_order(flow: Flow, order: list[str]) -> list[BaseOperator]:
    """Each operator once, after all that are upstream of any place where it stands."""
    operators = {id(flow.nodes[name]): flow.nodes[name] for name in order}
    links = [(id(flow.nodes[source]), id(flow.nodes[target])) for source, target in flow.edges]
    try:
        return [operators[key] for key in _upstream_first(operators, [(a, b) for a, b in links if a != b])]
    except CycleError:  # as in a >> b >> a, where no order is right: each goes at its last place
        last_first = dict.fromkeys(id(flow.nodes[name]) for name in reversed(order))
        return [operators[key] for key in reversed(last_first)]
