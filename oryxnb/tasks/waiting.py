"""The task that stands in the graph for a fan-out whose items are not known yet."""

from __future__ import annotations

from typing import Any, ClassVar

from oryxnb.tasks import identity
from oryxnb.tasks.base import Task, deep_digest
from oryxnb.tasks.fanouts import Question
from oryxnb.tasks.kinds import TaskAggregator
from oryxnb.tasks.registry import newest
from oryxnb.tasks.spec import spec_of
from oryxnb.tasks.wiring import instance_for, is_wired_by_links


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


def common_inputs(question: Question) -> list[Task]:
    """What every child will need, whatever its item, as far as decorators and arguments tell."""
    fanned = {name.rpartition(".")[2] for name in (*question.grid, *question.sources)}
    found, seen = list[Task](), set[type]()
    to_do = [(question.cls, question.shared)]
    for cls, given in to_do:
        spec, child = spec_of(cls), object.__new__(cls)
        defaults = {
            name: each.task_value() for name, each in spec.parameters.items() if each.has_task_value()
        }
        vars(child).update(param_kwargs=dict.fromkeys(spec.parameters) | defaults | given, _spec=spec)
        for link in cls.__oryx_links__() if is_wired_by_links(cls) and spec.has_inputs else ():
            for target in link.targets.values() if link.required and link.grid is None else ():
                if not isinstance(target, type) or fanned.isdisjoint(spec_of(newest(target)).parameters):
                    found.append(instance_for(child, target))
                elif (target := newest(target)) not in seen:
                    seen.add(target)
                    to_do.append((target, child._shared_with(target)))
    return found


def stand_in_for(question: Question) -> Task:
    question = question._replace(grid=question.grid | question.sources)
    return type(question.cls.task_family, (Each,), {"__module__": __name__, "_question": question})()  # type: ignore[no-any-return]
