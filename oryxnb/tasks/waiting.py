"""The task that stands in the graph for a fan-out whose items are not known yet."""

from __future__ import annotations

from typing import Any, ClassVar

from oryxnb.tasks import identity
from oryxnb.tasks.base import Task, deep_digest
from oryxnb.tasks.fanouts import Question
from oryxnb.tasks.kinds import TaskAggregator


class Each(TaskAggregator):
    """It has its children's name. Asked for by itself, it is the group of them."""

    _question: ClassVar[Question]

    def __init__(self) -> None:
        super().__init__()
        cls, shared, grid, sources = self._question
        given = {name: value for name, value in (shared | grid).items() if name in cls.get_param_names()}
        spelled = {name: identity.spell_named(name, value, deep_digest) for name, value in given.items()}
        items = {name: f"each of {source}" for name, source in sources.items()}
        self._id = f"{self.task_family}({', '.join(map('='.join, (spelled | items).items()))})"
        self.param_kwargs = given | items

    @property
    def child_class(self) -> type[Task]:
        return self._question.cls

    @property
    def item_sources(self) -> list[Task]:
        return list(self._question.sources.values())

    def requires(self) -> Any:
        cls, shared, grid, _ = self._question
        fixed = {name: [value] for name, value in shared.items()}
        return list(self.requires_grid(cls, **fixed, **grid).values())


def stand_in_for(question: Question) -> Task:
    question = question._replace(grid=question.grid | question.sources)
    return type(question.cls.task_family, (Each,), {"__module__": __name__, "_question": question})()  # type: ignore[no-any-return]
