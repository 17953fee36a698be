"""What servers last answered, so that a view can be drawn after every cell without asking them again."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from oryxnb.engine.graph import Node
from oryxnb.kernel import kernel

_reusing = ContextVar("reusing", default=False)


class _Answers(dict[tuple[int, str, str], tuple[str | Exception, int]]):
    """By a task's class, the task and the read: the answer, and when it came."""


@contextmanager
def reusing_answers(reuse: bool = True) -> Iterator[None]:
    """For plans that are only looked at. Nothing may be run or loaded on the strength of one."""
    token = _reusing.set(reuse)
    try:
        yield
    finally:
        _reusing.reset(token)


def answer(node: Node, read: str, ask: Callable[[], str]) -> str:
    known, question = kernel[_Answers], (id(type(node.task)), node.key, read)
    if not (_reusing.get() and question in known):
        try:
            known[question] = ask(), time.time_ns()
        except Exception as error:  # the user's own code
            known[question] = error, time.time_ns()
    given, when = known[question]
    if _reusing.get() and node.last and node.last.created_ns > when:  # a run has asked since
        given = node.last.reads.get(read, given)
    if isinstance(given, Exception):
        raise given
    return given
