"""What the engine needs to know of a task class, worked out once for each plan."""

from __future__ import annotations

import inspect
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.errors import GraphError
from oryxnb.fingerprint.secrets import is_secret_name
from oryxnb.fingerprint.values import digest_value
from oryxnb.tasks.parameters import EnumParameter, Parameter
from oryxnb.tasks.registry import is_task, newest
from oryxnb.tasks.tracks import read_tracks
from oryxnb.units import to_seconds

if TYPE_CHECKING:
    from oryxnb.tasks.base import Task

SETTINGS = frozenset(
    ["code_version", "external", "ignore_files", "ignore_globals", "max_age", "path", "retries", "timeout"]
) | {"track"}

# A parameter's name, itself, the types it keeps as they are, its text in an id, and whether it is secret.
Field = tuple[str, Parameter, frozenset[type], str, bool]


class Link(NamedTuple):
    """One wiring decorator on a class."""

    targets: dict[Any, Any]  # label -> task class, or a fixed task
    named: bool
    required: bool = True
    grid: dict[str, Any] | None = None


class EachItsOwn(Parameter):
    """Stands for namesakes upstream whose defaults differ. While it is None, each keeps its own."""


def _disagree(cls: type[Task], first: Parameter, second: Parameter) -> bool:
    """Classes share a parameter by its name alone, as in oryxflow. A function's default is its own."""
    both_have_one = first is not second and first.has_task_value() and second.has_task_value()
    return (
        cls._keeps_defaults and both_have_one and digest_value(first.default) != digest_value(second.default)
    )


class Spec:
    def __init__(self, cls: type[Task], links: list[Link]) -> None:
        self.cls, self.name, self.format, self.in_memory = cls, cls.task_family, cls._format, cls._in_memory
        self.arguments = set(getattr(cls, "_argument_names", ()))  # of a function
        self.stacks = bool(getattr(cls, "_stacked", ()))
        fanned = {name for link in links for name in link.grid or ()}
        self.parameters: dict[str, Parameter] = {}
        self.own = cls._own_parameters()
        self.private: set[str] = set()  # a function's own parameters that are not its inputs' namesakes
        for upstream in upstream_classes(links):
            for name, parameter in _specs[upstream].parameters.items():
                if name not in fanned and _disagree(
                    cls, self.parameters.setdefault(name, parameter), parameter
                ):
                    self.parameters[name] = EachItsOwn(None, parameter.significant)
        for name, parameter in self.own.items():
            if _disagree(cls, self.parameters.get(name, parameter), parameter):
                self.private.add(name)
            self.parameters[name] = parameter
        self.secret = {name for name in self.parameters if is_secret_name(name)}
        self.insignificant = [name for name, each in self.parameters.items() if not each.significant]
        self.significant = [name for name, each in self.parameters.items() if each.significant]
        self.fields: list[Field] = []
        comma = ""
        for name, each in self.parameters.items():
            self.fields.append((name, each, each.kinds_kept(), f"{comma}{name}=", name in self.secret))
            comma = ", " if each.significant else comma
        self.outputs = tuple(_names(getattr(cls, "persists", None) or getattr(cls, "persist", ["data"])))
        for parameter in self.parameters.values():
            if isinstance(parameter, EnumParameter):
                parameter.enum = newest(parameter.enum)
        setting = {name: getattr(cls, name, None) for name in SETTINGS}
        setting = {name: None if isinstance(value, Parameter) else value for name, value in setting.items()}
        self.code_version, self.external = setting["code_version"], setting["external"]
        self.given: Any = None  # the record that stands for its output, in a plan with overrides
        if isinstance(self.external, str) and self.external != "newest":
            raise GraphError(f"{self.name}.external must be True, a version's number or 'newest'.")
        self.runs = cls._format is not None and not self.external  # not an aggregator
        self.yields = self.runs and inspect.isgeneratorfunction(cls.run)
        self.has_inputs = cls._has_inputs() and not self.external
        self.path = setting["path"] if self.external else None  # on any other task it is the user's own
        self.ignore_files, self.ignore_globals = (
            _names(setting["ignore_files"]),
            _names(setting["ignore_globals"]),
        )
        self.max_age, self.timeout = (self._seconds(name, setting[name]) for name in ("max_age", "timeout"))
        self.retries = int(setting["retries"] or 0)
        is_the_method = getattr(setting["track"], "__module__", "") == "oryxnb.tasks.kinds"  # self.track(...)
        self.tracks, self.tracked_paths = read_tracks(
            None if is_the_method else setting["track"], self.name, self.parameters
        )

    def _seconds(self, name: str, span: Any) -> float | None:
        try:
            return None if span is None else to_seconds(span)
        except ValueError as error:
            raise GraphError(f"{self.cls.__name__}.{name}: {error}") from None


def _names(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names or ()))


def upstream_classes(links: list[Link]) -> list[type]:
    named = [each for link in links for each in [*link.targets.values(), *(link.grid or {}).values()]]
    return [newest(each) for each in named if isinstance(each, type) and is_task(each)]


_specs: dict[type, Spec] = {}
_lock = threading.RLock()


def forget_specs() -> None:
    with _lock:
        _specs.clear()


def spec_of(cls: type[Task]) -> Spec:
    """A class takes on the parameters of those it requires, so theirs are worked out first."""
    if spec := _specs.get(cls):
        return spec
    with _lock:
        path: dict[Any, None] = {cls: None}
        while path:
            current = next(reversed(path))
            links = current.__oryx_links__()
            missing = next((each for each in upstream_classes(links) if each not in _specs), None)
            if missing and missing in path:
                names = [each.__name__ for each in path]
                raise cycle_error([*names[list(path).index(missing) :], missing.__name__])
            if missing:
                path[missing] = None
            else:
                _specs[current] = Spec(current, links)
                del path[current]
        return _specs[cls]


def cycle_error(names: list[str]) -> GraphError:
    shown = names if len(names) <= 12 else [*names[:6], "...", *names[-5:]]
    return GraphError(
        f"These tasks need each other in a cycle: {' -> '.join(shown)}. Remove one of the links."
    )
