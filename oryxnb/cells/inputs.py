"""All the code and values that a cell reaches. It is written as a function, and fingerprinted as one."""

from __future__ import annotations

import ast
import linecache
import sys
from types import CodeType, FunctionType
from typing import Any

from oryxnb.cells.doubt import Doubt
from oryxnb.cells.reading import Reading, kept_with_reading
from oryxnb.fingerprint import contents
from oryxnb.fingerprint.code import Reach
from oryxnb.fingerprint.slots import Place, Slots
from oryxnb.fingerprint.usage import Usage, usage_of
from oryxnb.fingerprint.values import Digested, digest_text
from oryxnb.tasks import Task
from oryxnb.tracking.texts import texts_in

_OF_THE_SHELL = {"In", "Out", "_ih", "_oh", "_i", "_ii", "_iii", "exit", "quit"}


class _ExactSlots(Slots):
    """A cell draws from a generator as it stands, and its values keep their absolute paths."""

    def digested(self, value: Any) -> Digested:
        return Digested(value)


@kept_with_reading
def _as_function(reading: Reading) -> CodeType:
    """What the cell binds before it reads is local, and so no input."""
    outer = sorted(reading.binds & reading.reads)
    tree: Any = ast.parse("async def cell(): " + (f"global {', '.join(outer)}" if outer else "pass")).body[0]
    tree.body += reading.body
    text = ast.unparse(tree) + "\n"
    filename = f"<cell {digest_text(text)[:12]}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
    try:
        module = compile(text, filename, "exec", dont_inherit=True)
    except SyntaxError:  # as with `from x import *`
        raise Doubt("its names can't be told from its text") from None
    return next(each for each in module.co_consts if isinstance(each, CodeType))


class Inputs(Reach):
    def __init__(self, reading: Reading, namespace: dict[str, Any]) -> None:
        super().__init__(_ExactSlots(), Task, lambda name, value: False)
        self.code: dict[str, Any] = {}  # the user's functions, classes and modules, by label
        self.usages: list[Usage] = []
        self._namespace = namespace
        self._root = FunctionType(_as_function(reading), namespace)
        self.from_code([self._root])
        self.digest = digest_text(
            repr(
                [self.found.digest, [(label, slot.value.digest) for label, slot in self.found.slots.items()]]
            )
        )

    @property
    def sources_reached(self) -> list[str]:
        own = usage_of(self._root.__code__).source
        return [each.source for each in self.usages if each.source != own]

    def _label(self, item: Any) -> str:
        label = super()._label(item)
        if item is not self._root:
            self.code[label] = item
        return label

    def _hold(self, place: Place, label: str, reader: str = "") -> None:
        if place.key[0] == id(self._namespace):
            if place.key[1] in _OF_THE_SHELL:
                raise Doubt(f"it reads {place.key[1]}")
            if place.key[1] in ("get_ipython", "open") and type(place.get()).__name__ in (
                "method",
                "function",
            ):
                home = str(getattr(place.get(), "__module__", ""))
                if home in ("io", "_io") or home.startswith("IPython."):
                    return
        super()._hold(place, label)

    def _texts_with_names(self) -> list[str]:
        held = [slot.held for slot in self.found.watched.values()]
        containers = [each for each in held if type(each) in (list, tuple, set, dict)]
        return super()._texts_with_names() + texts_in(containers)

    def _is_log(self, place: Place) -> bool:
        return False  # what a cell appends must be there after a restore

    def _imports(self, usage: Usage, namespace: dict[str, Any]) -> None:
        """Looking must not import a local module, which the cell may never come to."""
        self.usages.append(usage)
        if usage.mentions & {"import_module", "__import__", "reload"}:
            raise Doubt("it imports modules by name")
        for name in usage.imports:
            top, parent = name.partition(".")[0], name.rpartition(".")[0]
            if name in sys.modules and not contents.is_library(top):
                self._label(sys.modules[name])
            elif top and contents.is_library(top):
                self.found.modules.add(top)
            elif not hasattr(sys.modules.get(parent), name.rpartition(".")[2]):
                raise Doubt(f"it imports {name} on the way. Import that at the top of the cell")
