"""Loading a task's outputs, and a task's inputs, in the shapes that oryxflow gives them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from oryxnb.errors import OryxError, suggest
from oryxnb.store.records import RunRecord
from oryxnb.store.storage import Storage
from oryxnb.store.target import Target


class Outputs:
    """One task's outputs. It holds no class, so it can be sent to a worker."""

    __slots__ = (
        "format",
        "members",
        "names",
        "on_spill",
        "params",
        "record",
        "refusals",
        "storage",
        "task",
        "why_not",
    )

    def __init__(
        self,
        storage: Storage,
        task: str,
        params: dict[str, Any],
        names: tuple[str, ...],
        format: str,
        record: RunRecord | None,
    ) -> None:
        self.storage, self.task, self.params = storage, task, params
        self.names, self.format, self.record = names, format, record
        self.members: Inputs | None = None  # an aggregator's
        self.why_not = ""
        self.refusals: dict[str, str] | None = None  # by output, why it would not load as it was
        self.on_spill: Callable[[RunRecord], None] | None = None

    def target(self, name: str, format: str | None = None) -> Target:
        format, refusal = format or self.format, self.refusals.get(name, "") if self.refusals else ""
        return Target(
            self.storage, self.task, name, format, self.record, self.why_not, self.on_spill, refusal
        )

    def targets(self) -> Any:
        if self.members is not None:
            return self.members.map(Outputs.targets)
        if self.names == ("data",):
            return self.target("data")
        if self.format == "sheets":
            return Workbook({name: self.target(name) for name in self.names})
        return {name: self.target(name) for name in self.names}

    def load(self, keys: Any = None, as_dict: bool = False) -> Any:
        if self.members is not None:
            return self.members.map(lambda member: member.load(keys, as_dict))
        if self.names == ("data",):
            return self.target("data").load()
        wanted = self.names if keys is None else [keys] if isinstance(keys, str) else keys
        for name in wanted:
            if name not in self.names:
                raise OryxError(f"{self.task} has no output {name!r}.{suggest(name, self.names)}")
        values = {name: self.target(name).load() for name in wanted}
        return values if as_dict else values[keys] if isinstance(keys, str) else list(values.values())

    def load_to_stack(self, keys: Any, as_dict: bool, by_name: bool) -> Any:
        """With `by_name`, several outputs keep their names, which tell their rows apart."""
        are_several = not isinstance(keys, str) and len(self.names if keys is None else keys) > 1
        if by_name and are_several and self.members is None and len(self.names) > 1:
            return SeveralOutputs(self.load(keys, as_dict=True))
        return self.load(keys, as_dict)

    def meta(self, name: str) -> Any:
        return self.target(name, "pickle").load()


class SeveralOutputs(dict[str, Any]):
    """A task's outputs by name, as opposed to one output that is a dict."""


class Workbook(dict[str, Target]):
    """The sheets of one Excel file."""

    @property
    def path(self) -> Any:
        return next(iter(self.values())).path

    def exists(self) -> bool:
        return all(sheet.exists() for sheet in self.values())

    def load(self, keys: Any = None, cached: bool = False, **options: Any) -> Any:
        if isinstance(keys, str):
            return self[keys].load(**options)
        return {name: self[name].load(**options) for name in keys or self}


class NoBranches(dict[Any, Any]):
    """A fan-out over no items. Stacked, it still has a column for each of these parameters."""

    def __init__(self, parameters: list[str]) -> None:
        self.parameters = parameters

    def __repr__(self) -> str:  # as a key spells it
        return f"<no branches of {self.parameters}>"


class Inputs:
    """A task's inputs. `shape` is what `requires()` gave, with a position in `sources` for each task."""

    __slots__ = ("groups", "shape", "sources", "task")

    def __init__(
        self, task: str, shape: Any, sources: list[Outputs], groups: dict[Any, dict[Any, Any]] | None
    ) -> None:
        self.task, self.shape, self.sources, self.groups = task, shape, sources, groups or {}

    def map(self, convert: Callable[[Outputs], Any]) -> Any:
        return fill(self.shape, self.sources, convert)

    def grouped(self) -> Inputs:
        """Each fan-out's branches under one label."""
        if not self.groups:
            return self
        branches = {label for group in self.groups.values() for label in group.values()}
        shape = {label: inner for label, inner in self.shape.items() if label not in branches}
        shape |= {
            name: {key: self.shape[label] for key, label in group.items()} or group
            for name, group in self.groups.items()
        }
        return Inputs(self.task, shape, self.sources, None)

    def only(self, label: Any) -> Inputs:
        if label is None:
            return self
        shape = self.grouped().shape if label in self.groups else self.shape
        try:
            return Inputs(self.task, shape[label], self.sources, None)
        except (LookupError, TypeError):
            known = [*self.groups, *shape] if isinstance(shape, dict) else range(len(self.sources))
            hint = (
                " It has one: leave the label out."
                if isinstance(shape, int)
                else suggest(str(label), map(str, known))
            )
            raise OryxError(f"{self.task} has no input {label!r}.{hint}") from None

    def empty_columns(self) -> list[str]:
        """The parameters of the fan-outs that have no items."""
        shapes = [self.shape, *self.groups.values()]
        return [*{name: None for each in shapes if isinstance(each, NoBranches) for name in each.parameters}]

    def labelled(self) -> Iterator[tuple[Any, Outputs]]:
        pending = [(0, self.shape)]
        while pending:
            label, shape = pending.pop()
            if isinstance(shape, int):
                yield label, self.sources[shape]
            else:
                pending += reversed(list(shape.items() if isinstance(shape, dict) else enumerate(shape)))


def fill(shape: Any, items: list[Any], convert: Callable[[Any], Any], is_a_shape: bool = False) -> Any:
    """A shape of positions, with the item at each converted. With `is_a_shape`, into other positions."""
    if isinstance(shape, int):
        return convert(items[shape])
    if is_a_shape and not shape:
        return shape
    if isinstance(shape, dict):
        return {label: fill(inner, items, convert, is_a_shape) for label, inner in shape.items()}
    return [fill(inner, items, convert, is_a_shape) for inner in shape]
