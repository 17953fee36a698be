"""Tasks written as a function, or as a cell."""

from __future__ import annotations

import ast
import datetime
import enum
import inspect
import linecache
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, get_args, get_origin

from oryxnb.errors import GraphError, suggest
from oryxnb.fingerprint.values import digest_text
from oryxnb.tasks import parameters
from oryxnb.tasks.base import Task, as_task
from oryxnb.tasks.definitions import displaced, note_definition, user_frame
from oryxnb.tasks.kinds import TaskData
from oryxnb.tasks.spec import SETTINGS, Link, forget_specs
from oryxnb.tasks.wiring import instance_for

_OPTIONS = sorted({*SETTINGS, "persists"} - {"path"})
_BY_TYPE: dict[Any, type[parameters.Parameter]] = {
    bool: parameters.BoolParameter,
    int: parameters.IntParameter,
    float: parameters.FloatParameter,
    datetime.date: parameters.DateParameter,
}


def _is_task(item: Any) -> bool:
    return (
        issubclass(item, Task)
        if isinstance(item, type)
        else isinstance(item, Task) or hasattr(type(item), "__oryx_task__")
    )


class _Wiring:
    """Which of a function's arguments are tasks. Decided late, so that cells can run in any order."""

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        self.name, self.scope = function.__name__, scope
        self.arguments = inspect.signature(function).parameters
        self._known: dict[str, Any] = {}
        self.fanouts: dict[str, Link] = {}
        # `%oryx debug` gives inputs' names to their outputs, and the mended function is defined after that.
        for name, argument in self.arguments.items():
            if (
                argument.default is argument.empty
                and name != self.name
                and (earlier := displaced(name, scope))
            ):
                self._known[name] = earlier
        self._inputs_now()

    def _inputs_now(self) -> dict[str, Any]:
        for name, argument in self.arguments.items():
            # A name that stops being a task, as in `raw = flow.outputLoad(raw)`, stays an input.
            for candidate in (None if name == self.name else self.scope.get(name), argument.default):
                if _is_task(candidate):
                    self._known[name] = candidate
        known = self._known | {name: next(iter(link.targets.values())) for name, link in self.fanouts.items()}
        self.inputs = {name: known[name] for name in self.arguments if name in known}
        return self.inputs

    def links(self) -> list[Link]:
        single = {name: each for name, each in self._inputs_now().items() if name not in self.fanouts}
        return [Link(single, named=True), *self.fanouts.values()]

    def own_parameters(self) -> dict[str, parameters.Parameter]:
        return {
            name: self._parameter(each) for name, each in self.arguments.items() if name not in self.inputs
        }

    def _parameter(self, argument: inspect.Parameter) -> parameters.Parameter:
        default = parameters.NO_DEFAULT if argument.default is argument.empty else argument.default
        if isinstance(default, parameters.Parameter):
            return default
        kind = argument.annotation
        if get_origin(kind) is Literal:
            return parameters.ChoiceParameter(default, choices=get_args(kind))
        if isinstance(default, enum.Enum):
            return parameters.EnumParameter(default, enum=type(default))
        # `floor=100` may later be 99.5, so only an annotation makes a number's type binding.
        kind = (
            kind
            if isinstance(kind, type) and kind in _BY_TYPE
            else type(default)
            if type(default) in (bool, datetime.date)
            else None
        )
        return _BY_TYPE.get(kind, parameters.Parameter)(default)


class TaskFunction(TaskData):
    """What `@oryxnb.task` makes. A frame is stored as Parquet, and anything else is pickled."""

    _keeps_defaults = True
    function: ClassVar[Any]
    _wiring: ClassVar[_Wiring]

    @classmethod
    def _all_links(cls) -> list[Link]:
        return cls._wiring.links() if hasattr(cls, "_wiring") else []

    @classmethod
    def _has_inputs(cls) -> bool:
        return cls.requires is not TaskFunction.requires or any(link.targets for link in cls._all_links())

    @classmethod
    def _own_parameters(cls) -> dict[str, parameters.Parameter]:
        return cls._wiring.own_parameters() if hasattr(cls, "_wiring") else {}

    @classmethod
    def _fan_out(cls, link: Link) -> None:
        """What a wiring decorator does to a function."""
        label, target = next(iter(link.targets.items()))
        name = label if link.named else (as_task(target) or target).task_family
        if link.grid is None:
            raise GraphError(
                f"{cls.__name__} is a function, so its arguments say what it requires. "
                f"Remove the decorator, and write: def {cls.__name__}({name})"
            )
        if name not in cls._argument_names:
            raise GraphError(f"{cls.__name__}() needs an argument called {name}, to get the stacked outputs.")
        for both in link.grid.keys() & set(cls._argument_names):
            raise GraphError(f"{cls.__name__} combines every {both!r}. Remove its own argument of that name.")
        cls._wiring.fanouts[name] = link
        cls._stacked = (*cls._stacked, name)
        forget_specs()

    def _take(self, values: dict[str, Any]) -> None:
        for name in values:
            if name not in _TASK_NAMES:
                self.__dict__[name] = values[name]

    def requires(self) -> Any:
        fanouts = self._wiring.fanouts
        return {
            name: self.requires_grid(target, **fanouts[name].grid or {})
            if name in fanouts
            else instance_for(self, target)
            for name, target in self._wiring.inputs.items()
        }

    def arguments(self) -> dict[str, Any]:
        """What the function is called with."""
        return {name: self._argument(name) for name in self._argument_names}

    def _argument(self, name: str) -> Any:
        if name in self._stacked:
            return self.inputLoadConcat(task=name, as_dict=True)
        if name in (inputs := self._inputs()).shape:
            return inputs.only(name).map(lambda source: source.load(as_dict=True))
        return self.param_kwargs[name]

    def run(self) -> Any:
        value = self.function(**self.arguments())
        return self._save_awaited(value) if inspect.iscoroutine(value) else self._save_returned(value)

    async def _save_awaited(self, coroutine: Any) -> None:
        self._save_returned(await coroutine)

    def _save_returned(self, value: Any) -> None:
        value = list(value) if inspect.isgenerator(value) else value
        self.save(value, from_list=bool(self.persists) and isinstance(value, tuple | list))

    _argument_names: ClassVar[tuple[str, ...]] = ()
    _stacked: ClassVar[tuple[str, ...]] = ()  # the arguments that get a fan-out


_TASK_NAMES = frozenset(dir(TaskFunction)) - {"path"} | {"function", "param_kwargs"}


def _make(function: Any, scope: Mapping[str, Any], options: dict[str, Any]) -> type[TaskFunction]:
    if not callable(function) or isinstance(function, type):
        raise GraphError("@oryxnb.task goes on a function. Give a class a base from oryxnb.tasks instead.")
    wiring = _Wiring(function, scope)
    for argument in wiring.arguments.values():
        if argument.kind not in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
            raise GraphError(
                f"{function.__name__}() can't be a task with the argument {argument}. Name each one."
            )
        default = argument.default
        items = default.values() if isinstance(default, dict) else default
        if isinstance(default, dict | list | tuple) and any(map(_is_task, items)):
            raise GraphError(
                f"{function.__name__}() can't take several tasks in {argument.name}=. Give each an argument, "
                "or gather them with a line above @oryxnb.task: @oryxnb.requires_each(task, name=[values])"
            )
    for name in options.keys() - set(_OPTIONS):
        raise GraphError(f"@oryxnb.task has no option {name!r}.{suggest(name, _OPTIONS)}")
    inspect.unwrap(function).__oryx_task_body__ = True
    members = {name: getattr(function, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {
        "function": staticmethod(function),
        "_wiring": wiring,
        "_argument_names": tuple(wiring.arguments),
    }
    forget_specs()
    return type(function.__name__, (TaskFunction,), {**members, **options})


def task(function: Any = None, /, **options: Any) -> Any:
    """Make a function a task. An argument named after a task is its output; any other is a parameter."""
    frame = user_frame()
    scope = (
        frame.f_globals
        if frame.f_locals is frame.f_globals
        else ChainMap(dict(frame.f_locals), frame.f_globals)
    )
    if function is None:
        return lambda function: _make(function, scope, options)
    return _make(function, scope, options)


def cell_task(name: str, source: str, namespace: dict[str, Any]) -> type[TaskFunction]:
    """Make a cell the task `name`: tasks that it names are its inputs, its last expression its output."""
    import keyword
    import symtable

    if not name.isidentifier() or keyword.iskeyword(name):
        raise GraphError(f"{name!r} can't name a task. Use a Python name, as in: %%oryx task clean_sales")
    body = ast.parse(source).body
    if not body or not isinstance(last := body[-1], ast.Expr):
        raise GraphError(f"The last line of the cell must be an expression: it is the output of {name}.")
    body[-1] = ast.Return(last.value)
    function = ast.parse(f"def {name}(): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = body
    table = symtable.symtable(ast.unparse(function), name, "exec").get_children()[-1]
    tables, outer = [table], set()
    for each in tables:
        tables += each.get_children()
        outer |= {symbol.get_name() for symbol in each.get_symbols() if symbol.is_global()}
    # In `sales = sales.dropna()` the first `sales` is the notebook's, and the second is the task's own.
    borrowed = {each for each in _read_first(body) if each in namespace and table.lookup(each).is_local()}
    inputs = sorted(each for each in outer | borrowed if each != name and _is_task(namespace.get(each)))
    function.args.args = [ast.arg(each) for each in inputs]
    function.body = [
        *ast.parse("\n".join(f"{n} = globals()[{n!r}]" for n in sorted(borrowed - {*inputs}))).body,
        *body,
    ]
    text = ast.unparse(function) + "\n"
    filename = f"<task {name} {digest_text(text)[:8]}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
    made: dict[str, Any] = {}
    exec(compile(text, filename, "exec", dont_inherit=True), namespace, made)
    cls = _make(made[name], namespace, {})
    note_definition(cls, namespace)
    namespace[name] = cls
    return cls


def _read_first(body: list[ast.stmt]) -> set[str]:
    """The names that a cell reads before it assigns them."""
    read, assigned = set(), set()
    pending: list[ast.AST] = list(reversed(body))
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)) if name not in assigned:
                read.add(name)
            case ast.Name(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                assigned.add(name)
            case ast.alias(name, asname):
                assigned.add(asname or name.partition(".")[0])
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda):
            children = list(ast.iter_child_nodes(node))
            value_first = isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr)
            pending += children if value_first else reversed(children)
    return read & assigned
