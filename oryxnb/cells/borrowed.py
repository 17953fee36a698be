"""What a cell has taken from the user's own modules, which an edit on disk may change."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from oryxnb.fingerprint.origins import find_named, is_user_module
from oryxnb.kernel import kernel
from oryxnb.tasks.base import deep_digest, is_task_class
from oryxnb.tracking.imports import LocalImports
from oryxnb.tracking.reloading import is_local


class Borrowed:
    """`names` are the variables that the cell has used, and `mentions` every word of its code."""

    def __init__(
        self,
        namespace: dict[str, Any],
        names: Collection[str],
        mentions: Collection[str],
        held: Mapping[str, Any],
    ) -> None:
        self._checked, self._changed = kernel[LocalImports].reloads, list[tuple[str, str]]()
        places = set[tuple[str, str, str]]()
        for name in namespace.keys() & names:
            places.update((name, *place) for place in _places(name, namespace[name], mentions))
            for each in held[name].look.functions if name in held else ():  # such as its methods
                top = each.__qualname__.partition(".")[0]
                if is_local(str(each.__module__)) and not is_task_class(find_named(each.__module__, top)):
                    places.add((name, each.__module__, top))
        digests = {member: deep_digest(find_named(*member)) for member in {place[1:] for place in places}}
        self._digests = {place: digests[place[1:]] for place in sorted(places)}

    def changed(self) -> list[tuple[str, str]]:
        """Each variable through which it took something that is now otherwise, with that thing's name."""
        if self._checked != kernel[LocalImports].reloads:
            self._checked = kernel[LocalImports].reloads
            self._changed = [
                (name, f"{module}.{member}")
                for (name, module, member), digest in self._digests.items()
                if deep_digest(find_named(module, member)) != digest
            ]
        return self._changed


def _places(name: str, value: Any, mentions: Collection[str]) -> Iterator[tuple[str, str]]:
    """The modules' members that a variable stands for, or leads to."""
    if type(value) is ModuleType:
        modules = [value] * is_user_module(value.__name__)
        for module in modules:
            for member in sorted(vars(module).keys() & mentions):
                inner = vars(module)[member]
                if type(inner) is not ModuleType:
                    yield from [(module.__name__, member)] * (not is_task_class(inner))
                elif inner not in modules and is_user_module(inner.__name__):
                    modules.append(inner)
    elif type(value) is FunctionType or issubclass(type(value), type):
        yield from [(value.__module__, value.__name__)] * (
            is_local(value.__module__) and not is_task_class(value)
        )
    else:
        homes = (
            [] if value is None else list(kernel[LocalImports].names)
        )  # as after `from config import RATE`
        yield from ((home, name) for home in homes if find_named(home, name) is value)
