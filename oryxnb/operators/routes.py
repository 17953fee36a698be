"""How a record gets from step to step.

It goes depth first: all the way down one branch before the next branch, and all the way before a
generator is asked for another. What is still to do waits on a stack of its own and not on Python's,
so a flow can be any length.
"""

from __future__ import annotations

from time import perf_counter
from typing import Any

from oryxnb.operators.records import Context, count_rows, isolate
from oryxnb.operators.step import SET_ASIDE, Step

# A stack, as (step, data, context, the rest). The first three are as `send` takes them.
Pending = tuple[Step, Any, Context | None, Any] | None


def send(step: Step, data: Any, context: Context | None) -> None:
    """Take a record through `step` and all that follows it.

    With None for a context, `data` is an iterator of the pairs that `step` has still to give.
    Every record passes through this loop at every step, so the usual case calls no helper.
    """
    pending: Pending = None
    then = perf_counter()
    while True:
        pair = None  # what this step passes on
        if context is None:
            if pair := next(data, None):
                pending = step, data, None, pending
        else:
            step.received += 1
            execute = step.execute
            if execute is None:  # an end, which has only to count
                if pending is None:
                    return
                step, data, context, pending = pending
                continue
            try:
                outcome = execute(data, context)
            except Exception as error:
                step.seconds += perf_counter() - then
                raise step.failure(error, data) from error
            except BaseException:  # stopped, so the record was not passed on
                step.interrupted += count_rows(data)
                raise
            if (
                type(outcome) is tuple
                and len(outcome) == 2
                and (outcome[1] is context or type(outcome[1]) is dict)
            ):
                pair = outcome
            elif outcome is None:
                step.dropped += 1
            elif outcome is not SET_ASIDE:
                pending = step, step.pairs(outcome, data, count_rows(data)), None, pending

        following = None
        if pair:
            data, context = pair
            following = step.next
            if step.forks:  # each later branch gets a copy, made before any of them runs
                for branch in step.forks:
                    pending = branch, isolate(data), isolate(context) if context else {}, pending

        now = perf_counter()  # one reading ends this step's time and begins the next one's
        step.seconds += now - then
        then = now

        if following is not None:
            step = following
        elif pending is not None:
            step, data, context, pending = pending
        else:
            return
