"""The reasons not to cache a cell, in the words that the user sees. Each raises `Doubt`."""

from __future__ import annotations

import ast
import sys
import threading
from typing import Any

from oryxnb.basics import copies_on_write, is_array, is_frame_or_series
from oryxnb.cells import ambient
from oryxnb.cells.arrays import blocks_of, root_of
from oryxnb.cells.census import Census
from oryxnb.cells.doubt import Doubt
from oryxnb.cells.inputs import Inputs
from oryxnb.cells.packing import Labelled
from oryxnb.cells.reading import Reading
from oryxnb.cells.watching import Watched
from oryxnb.fingerprint import secrets
from oryxnb.kernel import kernel
from oryxnb.tracking import streams
from oryxnb.tracking.shell import Output

_POOL_THREADS = ("joblib", "loky", "multiprocessing", "concurrent", "tqdm", "oryxnb", "threadpoolctl", "zmq")
_LIVE_OUTPUT = ("application/vnd.jupyter.widget-view+json",)
_WAY_OUT = ". To keep its result for a day, add `# oryx: max_age=1d`"


def refuse_at_once(reading: Reading) -> None:
    """Before its inputs are digested."""
    magics = [name for name, _ in reading.magics]
    if "oryx" in magics or (len(magics) == len(reading.body) and {"!", "time"}.isdisjoint(magics)):
        raise Doubt("")  # nobody expects these to be cached
    if ambient.open_figures():
        raise Doubt("a figure is still open")


def refuse_by_text(
    reading: Reading, inputs: Inputs, seeded: set[str], only_times: bool, is_vouched: bool
) -> None:
    """`is_vouched` by a `max_age`. `seeded` are the libraries with a generator that can't be read."""
    found = inputs.found
    if magics := [name for name, _ in reading.magics if name != "time" and not (name == "!" and is_vouched)]:
        raise Doubt(f"it has a shell command{_WAY_OUT}" if magics[0] == "!" else f"it uses %{magics[0]}")
    if found.uses_tasks or any(
        type(slot.held).__module__.startswith("oryxnb") and slot.value.mutable
        for slot in found.slots.values()
    ):
        raise Doubt("")  # tasks have a cache of their own
    if any(usage.any_global for usage in inputs.usages) and not reading.magics:
        raise Doubt("it reaches variables by computed names")
    if not {"exec", "globals", "locals", "vars", "dir"}.isdisjoint(_bare_names(reading)):
        raise Doubt("it reaches variables by computed names")
    if not {"create_task", "ensure_future", "call_later", "call_soon"}.isdisjoint(found.mentions):
        raise Doubt("it may leave work running")
    if drawing := seeded & found.modules:
        raise Doubt(f"it may draw random numbers from {min(drawing)}, whose generator can't be saved")
    if "torch" in found.modules and "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        raise Doubt("it may use a GPU, whose state can't be saved")
    if found.opaque and not is_vouched:
        label, slot = next(iter(found.opaque.items()))
        raise Doubt(f"{label} holds a {type(slot.value.opaque[0]).__name__}, which can't be checked")
    if any(slot.value.databases for slot in found.slots.values()) and not is_vouched:
        raise Doubt(f"it talks to a database{_WAY_OUT}")
    asks_when = "today's date" in found.parts or not {"now", "utcnow", "today"}.isdisjoint(found.mentions)
    if (asks_when or not only_times) and not is_vouched:
        raise Doubt("it reads the clock")


def _bare_names(reading: Reading) -> set[str]:
    """Of the calls that can bind any global, or list them."""
    calls = [node for node in reading.nodes if isinstance(node, ast.Call)]
    return {c.func.id for c in calls if isinstance(c.func, ast.Name) and (not c.args or c.func.id == "exec")}


class Before:
    """How things stood outside the cell's own values as it began."""

    def __init__(self, reading: Reading, inputs: Inputs) -> None:
        self._reading, self._inputs = reading, inputs
        self._members, self._threads = self._members_of_code(), set(threading.enumerate())
        self.ambient = ambient.read()

    def _members_of_code(self) -> dict[str, dict[str, Any]]:
        """What the user's classes, functions and modules hold, which a cell may add to."""
        return {
            label: {
                k: v
                for k, v in vars(item).items()
                if k not in ("__slotnames__", "__warningregistry__", "__annotations__")
            }
            for label, item in self._inputs.code.items()
        }

    def refuse_changes(self, watched: Watched, outputs: list[Output], is_vouched: bool) -> None:
        if watched.ran_tasks:
            raise Doubt("")
        if watched.loads_code:
            raise Doubt("it loads a pickle of the notebook's own classes")
        known = {key[1] for key in self._inputs.found.watched} | self._reading.binds
        if unknown := sorted(watched.looked_up - known):
            raise Doubt(f"a query or a formula names {unknown[0]}, and the cell's own text does not")
        if watched.prompts:
            raise Doubt("it asks for input")
        if watched.outside and not is_vouched:
            raise Doubt(watched.outside + _WAY_OUT)
        if watched.changed:
            raise Doubt(watched.changed)
        if unseeded := sorted(watched.drawn.keys() - kernel[streams.Seeds].keys()):
            raise Doubt(f"it draws random numbers with no seed. Call {unseeded[0]}.seed(0) above it")
        if watched.draws_in_numba and not is_vouched:
            raise Doubt(f"it draws random numbers in Numba, whose generator can't be saved{_WAY_OUT}")
        if watched.is_random and not is_vouched:
            raise Doubt("it draws random numbers with no seed")
        if ambient.open_figures():
            raise Doubt("it leaves a figure open")
        for kind, *parts in outputs:
            if kind == "error" or (
                kind in ("display", "result") and not set(_LIVE_OUTPUT).isdisjoint(parts[0])
            ):
                raise Doubt("it shows an error" if kind == "error" else "it shows a widget")
        now = ambient.read()
        if changed := [label for label in now if now[label] != self.ambient[label]]:
            raise Doubt(f"it changes {changed[0]}. Do that in a cell of its own")
        sets_variables = not {"environ", "putenv", "load_dotenv"}.isdisjoint(self._inputs.found.mentions)
        if sets_variables and watched.set_variables:
            raise Doubt("it changes the environment. Do that in a cell of its own")
        for label, members in self._members_of_code().items():
            before = self._members[label]
            if label != "__main__" and (
                members.keys() != before.keys() or any(members[k] is not before[k] for k in before)
            ):
                raise Doubt(f"it changes {label}")
        for thread in set(threading.enumerate()) - self._threads:
            home = getattr(getattr(thread, "_target", None) or type(thread), "__module__", "")
            if not str(home).startswith(_POOL_THREADS):
                raise Doubt(f"it leaves a thread of {home} running")


def refuse_views_of(changed: list[Any], census: Census, namespace: dict[str, Any]) -> None:
    """A restored frame gets new memory, so an array that looked into the old would be left behind."""
    frames = {id(each) for each in changed if is_frame_or_series(each)}
    roots = {root for root, owners in census.owners.items() if not frames.isdisjoint(map(id, owners))}
    others = [*namespace.values(), *(node.item for node in census.nodes.values())] if roots else []
    for value in others:
        shares = is_frame_or_series(value) and id(value) not in frames and not copies_on_write()
        for array in [value] if is_array(value) else blocks_of(value) if shares else ():
            if id(root_of(array)) in roots:
                frame = next(each for each in census.owners[id(root_of(array))] if id(each) in frames)
                other = next((k for k, v in namespace.items() if v is value), "another variable")
                raise Doubt(f"it changes {census.nodes[id(frame)].label}, whose memory {other} shares")


def refuse_passwords(values: list[Labelled]) -> None:
    for each in values:
        is_text = type(each.value) is str and (len(each.value) < 10_000 or each is values[-1])
        columns = each.value.columns if is_frame_or_series(each.value) and each.value.ndim > 1 else ()
        if secrets.has_passwords(columns) or (
            is_text and secrets.without_passwords(each.value) != each.value
        ):
            raise Doubt(f"{each.label} holds a password, which is never written to disk")
