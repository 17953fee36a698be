"""A workflow made inside a task has only the parameters that it is given. Where that may surprise, ask."""

from __future__ import annotations

from collections.abc import Collection

from oryxnb.attempts.attempt import Attempt
from oryxnb.errors import ParameterError
from oryxnb.fingerprint.values import digest_value
from oryxnb.tasks import Task, identity
from oryxnb.tracking.recorder import recorders


def running_task() -> Task | None:
    return next((each.task for each in recorders() if isinstance(each, Attempt)), None)


def note_use_of_tasks() -> None:
    """A worker gets classes without their wiring, so it must hand the running task back."""
    for each in recorders():
        if isinstance(each, Attempt):
            each.used_tasks = True


def check_passed_on(parent: Task, inner: Task, given: Collection[str]) -> None:
    """Refuse to fall back on a default where the running task has another value of that name."""
    for name in inner.get_param_names():
        ours, theirs = parent.param_kwargs.get(name), inner.param_kwargs[name]
        is_given = name in given or f"{inner.task_family}.{name}" in given
        if name in parent.param_kwargs and not is_given and digest_value(ours) != digest_value(theirs):
            raise ParameterError(
                f"{parent.task_family} has {name}={identity.display(name, ours)}, but the workflow that it "
                f"makes would give {inner.task_family} its default, {identity.display(name, theirs)}. "
                f"Say which is meant: Workflow({inner.task_family}, {{{name!r}: ...}})"
            )
