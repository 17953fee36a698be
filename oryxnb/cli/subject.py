"""From the words of a magic to a workflow, and to tasks in it."""

from __future__ import annotations

import copy
import itertools
import re
import sys
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from oryxnb.cli.commands import UsageError
from oryxnb.cli.line import Given, named_once
from oryxnb.engine import graph
from oryxnb.errors import ParameterError, Reader, suggest
from oryxnb.kernel import kernel
from oryxnb.tasks import Task
from oryxnb.tasks.aiming import parameter_for
from oryxnb.tasks.base import is_task_class, unknown_parameter
from oryxnb.tasks.handles import exact
from oryxnb.tasks.parameters import NO_DEFAULT, Parameter
from oryxnb.tasks.registry import newest, tasks_in
from oryxnb.tasks.spec import forget_specs, spec_of
from oryxnb.views.words import listing
from oryxnb.workflow import Workflow, notebook_tasks
from oryxnb.workflow.naming import instantiate, listed

_MOST_LEFT_OUT = 3


class NoTasksError(UsageError):
    """The notebook has nothing to show yet."""


def is_target(item: Any) -> bool:
    return is_task_class(item) or isinstance(item, Task | Workflow) or hasattr(type(item), "__oryx_task__")


def is_operator_flow(item: Any) -> bool:
    operators = sys.modules.get("oryxnb.operators.flow")  # importing it just to ask would be slow
    return operators is not None and isinstance(item, operators.Flow)


def names_to_offer(namespace: dict[str, Any]) -> list[str]:
    """What a user may mean by a target: no base class, and operator flows too."""
    runnable = set(notebook_tasks(namespace))
    names = [
        name
        for name, item in targets_in(namespace).items()
        if not is_task_class(item) or newest(item) in runnable
    ]
    return names + [
        name for name, item in list(namespace.items()) if name[:1] != "_" and is_operator_flow(item)
    ]


def targets_in(namespace: dict[str, Any]) -> dict[str, Any]:
    """By name. A task keeps its name after `raw = %oryx load raw` has given that to its output."""
    flows = {
        name: item for name, item in list(namespace.items()) if name[:1] != "_" and isinstance(item, Workflow)
    }
    return tasks_in(namespace) | flows


@dataclass(frozen=True)
class Subject:
    """What a magic or a widget is about: a workflow, a task, a task of a workflow, or the whole notebook."""

    namespace: dict[str, Any]
    flow: Workflow | None = None
    task: Any = None
    params: dict[str, Any] = field(default_factory=dict)

    def workflow(self, several: bool = False) -> Workflow:
        """A task that lacks a parameter means its instance in the graph, or with `several`, all of those."""
        if self.flow and (self.task is None or not several):
            _refuse_to_level(self.flow, self.params)
        if self.task is None:
            if self.flow is None:
                return whole_notebook(self.namespace, self.params)
            return self.flow.with_params(**self.params) if self.params else self.flow
        home = self.flow or self._in_the_notebooks_store()
        try:
            flow = aimed(home, self.task).with_params(**self.params)
            flow.get_task()
            return flow
        except ParameterError:
            found = self._instances(self._surroundings())
            if len(found) == 1 or (found and several):
                return aimed(_first_flow(home), found)
            if found:
                raise _too_many(found) from None
            raise

    def family(self) -> tuple[Workflow, list[Task] | None]:
        """The surrounding workflow, and every instance of the task that has the parameters given."""
        if self.task is None:
            return self.workflow(), None
        own, around = _roots(self.workflow(several=True)), self._surroundings()
        tasks = list(dict.fromkeys([*self._instances(around), *own]))
        return aimed(_first_flow(around), [*_roots(around), *own]), tasks

    def left_out(self, flow: Workflow, shown: Container[str]) -> list[str]:
        """Why each task that the whole notebook's graph lacks is not in it."""
        reasons = []
        for cls in notebook_tasks(self.namespace) if self.task is None and self.flow is None else ():
            for values in () if cls.task_family in shown else flow.params_by_flow().values():
                try:
                    instantiate(cls, values)
                except ParameterError as error:
                    reasons.append(str(error).partition(" Try: ")[0])
        return list(dict.fromkeys(reasons))

    def warn_of_left_out(self, flow: Workflow, how: str = "Not shown") -> None:
        # Only a plan knows the tasks that others yield, and it is dear.
        if self.left_out(flow, ()) and (reasons := self.left_out(flow, flow.plan().named)):
            print(left_out_note(reasons, how), file=sys.stderr if kernel[Reader].file else None)

    def to_show(self) -> Workflow:
        """For a picture or a table, which would not tell of the tasks that it lacks."""
        self.warn_of_left_out(flow := self.workflow(several=True))
        return flow

    def changed_params(self, flow: Workflow) -> list[str]:
        """Those that differ in `flow` from what the notebook's own code gives."""
        try:
            own = replace(self, params={}).workflow(several=True).parameters() if self.params else {}
        except Exception:  # without them, a task may lack a value, or the user's `requires()` may raise
            return sorted(self.params)
        now = flow.parameters() if own else {}
        same = {name for name in own if name in now and repr(own[name][1]) == repr(now[name][1])}
        return sorted(self.params.keys() - same)

    def without_lost_params(self) -> Subject:
        """An edit may have taken away a parameter that was given."""
        known = {
            name for name in self.params for cls in classes_of(self) if parameter_for(spec_of(cls), name)
        }
        return replace(self, params={name: value for name, value in self.params.items() if name in known})

    def _surroundings(self) -> Workflow:
        try:
            return self.flow or whole_notebook(self.namespace, {})
        except (NoTasksError, ParameterError):  # no task has all of its parameters
            return Workflow([])

    def _instances(self, around: Workflow) -> list[Task]:
        if not is_task_class(self.task):
            return []
        nodes = graph.build(_roots(around))[0]
        if any(node.fan or node.spec.yields for node in nodes):  # only stored results tell of their tasks
            nodes = aimed(_first_flow(around), _roots(around)).plan().nodes
        return [
            exact(node.task)
            for node in nodes
            if node.name == self.task.task_family
            and all(node.task.param_kwargs.get(name) == value for name, value in self.params.items())
        ]

    def store(self) -> Workflow:
        """A workflow with no tasks, in the store that is meant."""
        return aimed(_first_flow(self.flow or self._in_the_notebooks_store()), [])

    def _in_the_notebooks_store(self) -> Workflow:
        flows = _workflows(self.namespace)
        return Workflow(path=flows[0].path, env=flows[0].env) if flows else Workflow()


def left_out_note(reasons: list[str], how: str = "Not shown") -> str:
    more = f" And {len(reasons) - _MOST_LEFT_OUT:,} more." * (len(reasons) > _MOST_LEFT_OUT)
    return f"{how}: {' '.join(reasons[:_MOST_LEFT_OUT])}{more}"


def _refuse_to_level(flow: Workflow, params: dict[str, Any]) -> None:
    """Each flow would keep its name, and give the result for another value."""
    flows = flow.params_by_flow()
    for name in params:
        if len({repr(values.get(name)) for values in flows.values()}) > 1:
            raise UsageError(
                f"The workflow's flows differ in {name}, and {name}={params[name]!r} would replace it in all "
                f"of them. Name a task in place of the workflow, or take one flow with "
                f".get_flow({next(iter(flows))!r})."
            )


def _too_many(tasks: list[Task]) -> ParameterError:
    names = [
        name
        for name in tasks[0].param_kwargs
        if len({repr(each.param_kwargs.get(name)) for each in tasks}) > 1
    ]
    wanted = " ".join(f"{name}=..." for name in names)
    return ParameterError(f"That fits {len(tasks):,} tasks: {listing(tasks)}. To choose one, add {wanted}")


def refuse_slips(words: Sequence[str]) -> None:
    """`total(floor=10)` and `floor = 10`."""
    for word in words:
        if re.match(r"=|[\w.]+\(", word):
            raise UsageError(
                f"Can't read {word}. After the task's name, write each parameter with no spaces or "
                "brackets, as in: total floor=10"
            )


def resolve(words: Sequence[str], namespace: dict[str, Any]) -> Subject:
    """The words are `[workflow] [task] [name=value ...]`."""
    forget_specs()
    refuse_slips(words)
    named_once(words)
    for given, word in itertools.pairwise(words):
        if "=" in given and "=" not in word and value_named(word, namespace) is None:
            name, _, start = given.partition("=")
            raise UsageError(
                f'There is no task called {word!r}. For a value with spaces, write: {name}="{start} {word}"'
            )
    named = [_look_up(word, namespace) for word in words if "=" not in word]
    flow = named.pop(0) if named and isinstance(named[0], Workflow) else None
    if named[1:] or (named and isinstance(named[0], Workflow)):
        raise UsageError("Name one task, one workflow, or a workflow and then one of its tasks.")
    subject = Subject(namespace, flow, next(iter(named), None))
    return replace(
        subject, params={word.partition("=")[0]: _parse(subject, word) for word in words if "=" in word}
    )


def value_named(name: str, namespace: dict[str, Any]) -> Any:
    first, *attributes = name.split(".")
    found = targets_in(namespace).get(first, namespace.get(first))
    for attribute in attributes:
        found = getattr(found, attribute, None)
    return found


def _look_up(name: str, namespace: dict[str, Any]) -> Any:
    if is_target(found := value_named(name, namespace)):
        return found
    if is_operator_flow(found):
        raise UsageError(
            f"{name} is an operator flow, which has no stored results. It takes run, show, dag and status. "
            "For the other commands, put it in a FlowTask."
        )
    if found is not None:
        hint = " Decorate it with @oryxnb.task." if hasattr(found, "__code__") else ""
        raise UsageError(f"{name} is of type {type(found).__name__}, not a task or a workflow.{hint}")
    hint = suggest(name, names_to_offer(namespace)) or " Run the cell that defines it first."
    raise UsageError(f"There is no task or workflow called {name!r}.{hint}")


def classes_of(subject: Subject) -> list[Any]:
    """The tasks whose parameters can be set."""
    targets = (
        [subject.task] if subject.task is not None else listed(subject.flow and subject.flow.default_task)
    )
    targets = targets or notebook_tasks(subject.namespace)
    return [newest(target) for target in targets if is_task_class(target)]


def _is_to_be_read(parameter: Parameter, value: Any) -> bool:
    """Text or a number is read as if typed where the parameter is of another type. The rest goes as it is."""
    default = parameter.default
    kinds = parameter.declared - {"none"} or {type(default).__name__} - {"NoneType"}
    is_typed = bool(kinds) and (default is not NO_DEFAULT or bool(parameter.declared))
    differs = type(parameter) is not Parameter or (is_typed and type(value).__name__ not in kinds)
    return differs and isinstance(value, str | int | float)


def _parse(subject: Subject, word: str) -> Any:
    name, _, text = word.partition("=")
    if not (classes := classes_of(subject)):
        raise UsageError(f"{name}={text} can't be set: only a task class, or its workflow, takes parameters.")
    for cls in classes:
        if parameter := parameter_for(spec_of(cls), name):
            try:
                if isinstance(word, Given):
                    value = Parameter.normalize(parameter, word.value)
                    if not _is_to_be_read(parameter, value):
                        return value if value is None else parameter.normalize(value)
                is_untyped = not (parameter.declared or parameter.has_task_value())
                known = _values_spelled(subject, name, text) if is_untyped else []
                return known[0] if known else parameter.parse(text)
            except (TypeError, ValueError) as error:
                in_a_shell = kernel[Reader].file and re.search(r"such as [\[({]", str(error))
                advice = " In a shell, put double quotes around it." * bool(in_a_shell)
                raise ParameterError(f"{cls.task_family} can't take {name}={text}: {error}{advice}") from None
    raise unknown_parameter(classes[-1], name)


def _values_spelled(subject: Subject, name: str, text: str) -> list[Any]:
    """Where nothing gives a parameter a type, as in a fan-out's child, the graph's own values do."""
    tasks = subject._instances(subject._surroundings())
    values = [task.param_kwargs[name] for task in tasks if name in task.param_kwargs]
    return [value for value in values if text in (str(value), str(value).removesuffix(" 00:00:00"))]


def whole_notebook(namespace: dict[str, Any], params: dict[str, Any]) -> Workflow:
    """The newest workflow, joined by those in its store and by the tasks that none of them reaches."""
    forget_specs()
    newest_flow, *others = _workflows(namespace) or [Workflow([])]
    _refuse_to_level(newest_flow, params)
    newest_flow = newest_flow.with_params(**params) if params else newest_flow
    targets = listed(newest_flow.default_task)
    targets += [task for flow in others if flow.location == newest_flow.location for task in _roots(flow)]
    reached = {node.name for node in graph.build(_roots(aimed(newest_flow, targets)))[0]}
    lacking = None
    for cls in reversed(notebook_tasks(namespace)):  # a task is mostly defined after those that it needs
        if cls.task_family not in reached:
            try:
                roots = [instantiate(cls, values) for values in newest_flow.params_by_flow().values()]
            except ParameterError as error:
                lacking = lacking or error
                continue
            targets.append(cls)
            reached.update(node.name for node in graph.build(roots)[0])
    if not targets:
        raise lacking or NoTasksError(
            "This notebook has no tasks yet. Define one with @oryxnb.task or %%oryx task."
        )
    return aimed(newest_flow, targets)


def _workflows(namespace: dict[str, Any]) -> list[Workflow]:
    """Those in the default store first, then the newest, without any that can't name their tasks."""
    flows = [item for item in targets_in(namespace).values() if isinstance(item, Workflow)]
    return sorted(filter(_roots, reversed(flows)), key=lambda flow: bool(flow.path or flow.env))


def _roots(flow: Workflow) -> list[Task]:
    try:
        return [
            exact(instantiate(task, params))
            for params in flow.params_by_flow().values()
            for task in listed(flow.default_task)
        ]
    except ParameterError:
        return []


def _first_flow(flow: Workflow) -> Workflow:
    """Instances carry their own parameters, so one flow of a `WorkflowMulti` does for all."""
    return flow.get_flow(next(iter(flow.params), None))


def aimed(flow: Workflow, tasks: Any) -> Workflow:
    flow = copy.copy(flow)
    flow.default_task = tasks[0] if isinstance(tasks, list) and len(tasks) == 1 else tasks
    return flow
