"""Refusing to publish an output that may be empty only through a mishap."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Hashable, Iterator
from typing import Any

from oryxnb.fingerprint.slots import Slots
from oryxnb.fingerprint.values import Digested
from oryxnb.kernel import kernel
from oryxnb.operators.base import BaseOperator
from oryxnb.operators.errors import FlowError
from oryxnb.operators.readers import Reader
from oryxnb.operators.step import Step
from oryxnb.operators.writer import Writer
from oryxnb.tasks.base import reach
from oryxnb.tracking.opaque import reference_to

_MOST_REMEMBERED = 8


def refuse_if_all_set_aside(upstream_first: list[Step]) -> None:
    """Raise if a step failed all of its records, and no other way from the source to a writer stayed open."""
    behind: dict[Step, Step] = {}
    reached = set(upstream_first) - {after for step in upstream_first for after in step.following}
    for step in upstream_first:
        is_writer = isinstance(step.operator, Writer)
        failed_all = bool(step.failed) and step.failed >= step.received
        blocks = failed_all and not is_writer  # a writer passes on even what it can't hold
        sent = step.received if is_writer else step.readings()["records_out"]
        blockage = step if blocks else behind.get(step)
        for after in step.following:
            if blockage:
                behind.setdefault(after, blockage)
            if step in reached and sent and not blocks:
                reached.add(after)
        if is_writer and failed_all:
            behind[step] = step
            reached.discard(step)
    for step, blockage in behind.items():
        writer = step.operator
        at_stake = isinstance(writer, Writer) and writer.replaces() and not writer.allow_all_set_aside
        if at_stake and reached.isdisjoint(writer._oryx_steps):
            raise FlowError(
                f"{blockage.name} set aside every record that it got ({blockage.failed:,}), so {writer.name} "
                f"would hold none, and nothing was published. The first: {blockage.first_failure()}\n"
                "To accept such a result, give allow_all_set_aside=True to the writer, the run or the task."
            )


class _Begun(deque[Callable[[], Any]]):
    """References to the iterators that the latest runs have drawn on."""


def refuse_if_begun(given: Any, operators: list[BaseOperator]) -> None:
    """What is left of an iterator must not take the place of an output that was made from all of it."""
    if not isinstance(given, Iterator):
        return
    begun = kernel[_Begun]
    writers = [each for each in operators if isinstance(each, Writer) and each.replaces()]
    if writers and any(each() is given for each in begun):
        raise FlowError(
            f"An earlier run has used up some or all of this {type(given).__name__}, so {writers[0].name} "
            "would get only the rest. Run the cell that makes it again."
        )
    if writers:
        begun.append(reference_to(given))
    if len(begun) > _MOST_REMEMBERED:
        begun.popleft()


def refuse_to_empty(
    upstream_first: list[Step], given: Any, at_stake: Container[Hashable], carried: dict[int, set[str]]
) -> None:
    """Raise if records would give way to none because of an empty source, or of what an operator remembers.

    `carried` has, by each operator's id, the attributes that it kept from an earlier run.
    """
    causes: dict[Step, str] = {}
    if isinstance(given, Reader | Iterator) and not upstream_first[0].received:
        causes[upstream_first[0]] = "The source holds no records, as after a failed download or once used up"
    for step in upstream_first if at_stake else ():
        operator, cause = step.operator, causes.get(step)
        if isinstance(operator, Writer):
            is_empty = not any(place.received for place in operator._oryx_steps)
            if cause and is_empty and operator.replaces() in at_stake and not operator.allow_all_set_aside:
                raise FlowError(
                    f"{cause}. {operator.name} would replace {operator._describe()} with nothing, so nothing "
                    "was published. If that is the result, give allow_all_set_aside=True to the run."
                )
        elif step.received and step.following and not step.readings()["records_out"]:
            for name in sorted(carried.get(id(operator)) or _globals_changed_by(operator))[:1]:
                cause = f"{step.name} passed nothing on, and {name} holds what an earlier run left there"
        causes |= dict.fromkeys(step.following if cause else (), cause or "")


def _globals_changed_by(operator: BaseOperator) -> set[str]:
    found = reach(Slots()).from_code(Digested(operator).code)
    return {found.watched[key].label for key in found.changes & found.looks_into}
