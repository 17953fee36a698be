"""How a record gets from step to step.

It goes depth first: all the way down one branch before the next branch, and all the way before a
generator is asked for another. A route is a function that takes it through a few steps in a row.
What is still to do waits on a stack of its own and not on Python's, so a flow can be any length.
"""

from __future__ import annotations

from collections.abc import Callable
from inspect import isgeneratorfunction
from time import perf_counter
from typing import Any

from oryxnb.operators.errors import FlowError
from oryxnb.operators.records import count_rows, isolate
from oryxnb.operators.step import SET_ASIDE, Step
from oryxnb.operators.unrolled import make_function

# A stack, as (step, data, context, the rest): a record that waits for the step. With None for a context,
# `data` is the pairs that the step has still to give.
Pending = tuple[Step, Any, Any, Any] | None

_LONGEST_ROUTE = 16

# `then` is when the clock was last read. One reading ends a step's time and begins the next one's.
_FROM_OUTSIDE = """
def runner(data=None, context=None):
    if run.state != "running":
        raise FlowError("This runner's `with` block has ended. Start another: with flow as runner: ...")
    context = {{**context}} if context else {{}}
    pending = None
    then = clock(){paths}
    if pending is not None:
        work_off(pending, then)
"""
_FROM_WITHIN = """
def route(data, context, pending, then):{paths}
    return pending, then
"""
_FIRST_PATH = """
    while True:{steps}
        break"""
_LATER_PATH = """
    while pending is not None and pending[0] is {first} and pending[2] is not None:
        _, data, context, pending = pending{steps}
        break"""
_COUNT = """
        STEP.received += 1"""
_STOP_IF_IDLE = """
        if STEP.execute is None:
            break"""
_EXECUTE = """
        execute = STEP.execute
        try:
            outcome = execute(data, context)
        except Exception as error:
            STEP.seconds += clock() - then
            raise STEP.failure(error, data) from error
        if outcome.__class__ is tuple:
            try:
                passed, passed_context = outcome
            except ValueError:
                passed_context = None
        else:
            passed_context = None
        if passed_context is not context:
            if type(passed_context) is not dict:
                pending, then = divert(STEP, outcome, data, pending, then)
                break
            context = passed_context
        data = passed"""
# Each later branch gets a copy made before any of them runs.
_FORK = """
        for branch in STEP.forks:
            pending = branch, isolate(data), isolate(context) if context else {}, pending"""
_TIME = """
        now = clock()
        STEP.seconds += now - then
        then = now"""
_HAND_ON = """
        pending = STEP.next, data, context, pending"""


def runner_from(first: Step, run: Any) -> Callable[..., None]:
    """The function that sends one record through a flow, for as long as `run` is running."""
    return _route(_FROM_OUTSIDE, first, run=run, work_off=work_off, FlowError=FlowError)


def _route(outline: str, first: Step, after_execute: bool = False, **names: Any) -> Callable[..., Any]:
    """It follows `first`, and then each branch that it has stacked, if that is the next thing to do."""
    paths, starts, placed = "", [first], 0
    while starts and placed < _LONGEST_ROUTE:
        step: Step | None = starts.pop()
        path, text, opening = _LATER_PATH if placed else _FIRST_PATH, "", f"step_{placed}"
        while step:
            executes = placed > 0 or not after_execute
            names[name := f"step_{placed}"] = step
            placed += 1
            parts = (_COUNT + _STOP_IF_IDLE * step.is_end + _EXECUTE) * executes
            parts += _FORK * bool(step.forks) + _TIME
            starts += step.forks
            # What a generator gives goes on by another route.
            yields = executes and isgeneratorfunction(step.operator.execute)
            if step.next and (placed == _LONGEST_ROUTE or yields):
                parts, step = parts + _HAND_ON, None
            else:
                step = step.next
            text += parts.replace("STEP", name)
        paths += path.format(first=opening, steps=text)
    names.update(clock=perf_counter, divert=_divert, isolate=isolate)
    return make_function(outline.format(paths=paths), names)


def work_off(pending: Pending, then: float) -> None:
    while pending is not None:
        step, data, context, rest = pending
        is_giving = context is None
        route = step.routes[is_giving]
        if route is None:
            route = step.routes[is_giving] = _route(_FROM_WITHIN, step, after_execute=is_giving)
            then = perf_counter()  # making it is no part of the step's time
        if not is_giving:
            pending, then = route(data, context, rest, then)
        elif pair := next(data, None):
            pending, then = route(pair[0], pair[1], pending, then)
        else:
            pending, now = rest, perf_counter()
            step.seconds += now - then
            then = now


def _divert(step: Step, outcome: Any, data: Any, pending: Pending, then: float) -> tuple[Pending, float]:
    """Deal with an outcome that is not one pair."""
    if outcome is None:
        step.dropped += 1
    elif outcome is not SET_ASIDE:
        pending = step, step.pairs(outcome, data, count_rows(data)), None, pending
    now = perf_counter()
    step.seconds += now - then
    return pending, now
