"""One run of a cell under `%oryx on`: its key, the look-up before it, and storing what it left."""

from __future__ import annotations

import ast
import functools
import importlib
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from oryxnb.basics import copies_on_write, is_array, is_frame_or_series
from oryxnb.cells import ambient
from oryxnb.cells.arrays import blocks_of, root_of
from oryxnb.cells.boosters import TRAINED_ON
from oryxnb.cells.census import KINDS, Census
from oryxnb.cells.directives import Directives
from oryxnb.cells.doubt import Doubt
from oryxnb.cells.inputs import Inputs
from oryxnb.cells.packing import Labelled, Packer, code_by_name, too_slow
from oryxnb.cells.reading import Reading
from oryxnb.cells.stopwatches import Stopwatches, move_on
from oryxnb.cells.unpacking import Unpacker
from oryxnb.cells.watching import Watched
from oryxnb.fingerprint import files, secrets
from oryxnb.fingerprint.distributions import installed
from oryxnb.fingerprint.origins import is_user_module
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.values import digest_text, digest_value
from oryxnb.kernel import kernel
from oryxnb.store.cell_results import CellRecord, CellResults
from oryxnb.tracking import streams
from oryxnb.tracking.shell import Output
from oryxnb.units import spell_bytes

_RESTORING_SHARE = 1 / 3  # of the cell's own time, at most
_BYTES_A_SECOND = 1e9
_POOL_THREADS = ("joblib", "loky", "multiprocessing", "concurrent", "tqdm", "oryxnb", "threadpoolctl", "zmq")
_LIVE_OUTPUT = ("application/vnd.jupyter.widget-view+json",)
_WAY_OUT = ". To keep its result for a day, add `# oryx: max_age=1d`"


class Body(NamedTuple):
    """The statements of a cell that may be skipped, and how the shell would compile them."""

    reading: Reading
    is_quiet: bool  # it ends in a semicolon
    filename: str
    flags: int

    @property
    def code(self) -> str:
        return digest_text(f"{self.reading.text}{self.is_quiet}")


class Result(NamedTuple):
    """What a cell left."""

    bound: dict[str, Any]
    deleted: list[str]
    changes: list[tuple[str, str, Any]]  # to its inputs: a path, a kind of object, and what that now holds
    value: Any
    outputs: list[Output]
    generators: dict[str, Any]
    seeds: dict[str, str]


def reset_name(code: str) -> str:
    """What the store's resets call a cell."""
    return f"cell {code}"


class Attempt:
    """Making one digests all that the cell reaches. Any step may raise `Doubt`."""

    def __init__(
        self,
        body: Body,
        namespace: dict[str, Any],
        store: CellResults,
        options: Directives,
        setups: ambient.Setups,
    ) -> None:
        self._body, self._namespace, self._store, self._options = body, namespace, store, options
        magics = [name for name, _ in body.reading.magics]
        if "oryx" in magics or (len(magics) == len(body.reading.body) and {"!", "time"}.isdisjoint(magics)):
            raise Doubt("")  # nobody expects these to be cached
        if ambient.open_figures():
            raise Doubt("a figure is still open")
        self._inputs = inputs = Inputs(body.reading, namespace)
        self._stopwatches = Stopwatches(body.reading, inputs.sources_reached, namespace)
        self._refuse_by_text(setups)
        if "xgboost" in inputs.found.modules and store.is_quick(TRAINED_ON + body.code):
            raise Doubt("a cell below trains an XGBoost model further, which needs its random state")
        self._slots = inputs.found.slots
        self._census = census = Census(
            ((k, s.held) for k, s in self._slots.items() if s.key[0]), options.max_age is not None
        )
        for label, item in inputs.code.items():
            census.refer(f"code {label}", item)
            for at, cell in enumerate(getattr(item, "__closure__", None) or ()):
                census.refer(f"code {label} {at}", cell)
        self._members = self._members_of_code()
        epoch = store.resets([reset_name(body.code)])
        parts = [body.code, body.flags, inputs.digest, census.sharing, setups.digest, epoch, sys.version]
        self.key = digest_text(repr(parts))
        self._ambient = ambient.read()
        self._modules, self._threads = set(sys.modules), set(threading.enumerate())
        self._code = functools.cache(
            lambda: code_by_name(body.reading.body, body.filename, body.flags, inputs.code.values())
        )

    def _refuse_by_text(self, setups: ambient.Setups) -> None:
        found, reading = self._inputs.found, self._body.reading
        is_vouched = self._options.max_age is not None
        if magics := [
            name for name, _ in reading.magics if name != "time" and not (name == "!" and is_vouched)
        ]:
            raise Doubt(f"it has a shell command{_WAY_OUT}" if magics[0] == "!" else f"it uses %{magics[0]}")
        if found.uses_tasks or any(
            type(slot.held).__module__.startswith("oryxnb") and slot.value.mutable
            for slot in found.slots.values()
        ):
            raise Doubt("")  # tasks have a cache of their own
        if any(usage.any_global for usage in self._inputs.usages) and not reading.magics:
            raise Doubt("it reaches variables by computed names")
        if not {"exec", "globals", "locals", "vars", "dir"}.isdisjoint(self._bare_names()):
            raise Doubt("it reaches variables by computed names")
        if not {"create_task", "ensure_future", "call_later", "call_soon"}.isdisjoint(found.mentions):
            raise Doubt("it may leave work running")
        if seeded := setups.seeded & found.modules:
            raise Doubt(f"it may draw random numbers from {min(seeded)}, whose generator can't be saved")
        if "torch" in found.modules and "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
            raise Doubt("it may use a GPU, whose state can't be saved")
        if found.opaque and not is_vouched:
            label, slot = next(iter(found.opaque.items()))
            raise Doubt(f"{label} holds a {type(slot.value.opaque[0]).__name__}, which can't be checked")
        if any(slot.value.databases for slot in found.slots.values()) and not is_vouched:
            raise Doubt(f"it talks to a database{_WAY_OUT}")
        asks_when = "today's date" in found.parts or not {"now", "utcnow", "today"}.isdisjoint(found.mentions)
        if (asks_when or not self._stopwatches.only_time) and not is_vouched:
            raise Doubt("it reads the clock")

    def _bare_names(self) -> set[str]:
        """Of the calls that can bind any global, or list them."""
        calls = [node for node in self._body.reading.nodes if isinstance(node, ast.Call)]
        return {
            c.func.id for c in calls if isinstance(c.func, ast.Name) and (not c.args or c.func.id == "exec")
        }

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

    def find(self) -> CellRecord | None:
        return next(filter(self._holds, self._store.find(self.key)), None)

    def _holds(self, record: CellRecord) -> bool:
        conditions, limit = record.conditions, self._options.max_age
        if (
            (limit is None and conditions["outside"])
            or time.time() - record.created > (limit or float("inf"))
            or limit == 0
        ):
            return False
        installed().refresh()
        return (
            conditions["ambient"].items() <= self._ambient.items()
            and all(self._as_it_stands(name) == state for name, state in conditions["left alone"].items())
            and all(streams.shared_position(name) == start for name, start in conditions["drawn"].items())
            and conditions["libraries"] == installed().versions_behind(frozenset(conditions["modules"]))
            and all(files.still_holds(*read) for read in conditions["reads"].items())
        )

    def _as_it_stands(self, name: str) -> str:
        """Of a name that the cell may have bound to the very object that it had already."""
        if name not in self._namespace:
            return ""
        value = self._namespace[name]
        twins = (
            []
            if type(value) in ATOMS
            else [k for k, v in self._namespace.items() if v is value and k[0] != "_"]
        )
        return digest_value([value, sorted(twins)])

    def restore(
        self, record: CellRecord, muted: Callable[[], AbstractContextManager[Any]]
    ) -> tuple[Result, Watched]:
        """All that can fail comes before the first change to the notebook."""
        conditions = record.conditions
        with muted():  # what an import printed is among the stored outputs
            for name in conditions["imports"]:
                importlib.import_module(name)
            if conditions["drew"]:
                ambient.wake_matplotlib()
            result = Result(*Unpacker(self._store, record.pieces, self._census, self._code).unpack())
        targets = [self._census.by_path[path] for path, _, _ in result.changes]
        if [self._census.nodes[id(each)].kind for each in targets] != [kind for _, kind, _ in result.changes]:
            raise Doubt("its inputs are not built as they were")
        self._refuse_views_of(targets)
        move_on(conditions["stopwatches"], result.bound)
        watched = Watched()
        watched.reads, watched.outside = conditions["reads"], conditions["outside"]
        watched.drawn, watched.left = conditions["drawn"], result.generators
        watched.looked_up = set(conditions["looked up"])
        for target, (_, kind, state) in zip(targets, result.changes, strict=True):
            KINDS[kind].put(target, state)  # type: ignore[misc]
        for name in result.deleted:
            self._namespace.pop(name, None)
        self._namespace.update(result.bound)
        streams.put_shared(result.generators)
        kernel[streams.Seeds].update(result.seeds)
        self._store.note_used(record)
        return result, watched

    def _refuse_views_of(self, changed: list[Any]) -> None:
        """A restored frame gets new memory, so an array that looked into the old would be left behind."""
        frames = {id(each) for each in changed if is_frame_or_series(each)}
        roots = {
            root for root, owners in self._census.owners.items() if not frames.isdisjoint(map(id, owners))
        }
        others = (
            [*self._namespace.values(), *(node.item for node in self._census.nodes.values())] if roots else []
        )
        for value in others:
            shares = is_frame_or_series(value) and id(value) not in frames and not copies_on_write()
            for array in [value] if is_array(value) else blocks_of(value) if shares else ():
                if id(root_of(array)) in roots:
                    frame = next(
                        each for each in self._census.owners[id(root_of(array))] if id(each) in frames
                    )
                    other = next((k for k, v in self._namespace.items() if v is value), "another variable")
                    raise Doubt(
                        f"it changes {self._census.nodes[id(frame)].label}, whose memory {other} shares"
                    )

    def store(
        self,
        bound: set[str],
        watched: Watched,
        outputs: list[Output],
        value: Any,
        seconds: float,
        hidden: list[str],
        cap: float,
    ) -> None:
        """`bound` has the names that lead to other objects now. No text in `hidden` may reach the disk."""
        namespace, reading = self._namespace, self._body.reading
        self._refuse_by_what_it_did(watched, outputs)
        changed = self._census.changed()
        self._refuse_views_of([node.item for node in changed])
        bound = bound | reading.surely_binds | self._rebound_slots()
        values = {name: Labelled(name, namespace[name]) for name in namespace if name in bound}
        states = [Labelled(node.label, KINDS[node.kind].read(node.item)) for node in changed]
        shown = Labelled("its output", value)
        result = Result(
            values,
            sorted(bound - namespace.keys()),
            [(node.path, node.kind, state) for node, state in zip(changed, states, strict=True)],
            shown,
            outputs,
            watched.left,
            {
                name: seed
                for name, seed in kernel[streams.Seeds].items()
                if name in watched.left.keys() - watched.drawn.keys()
            },
        )
        new_packer = functools.partial(Packer, self._census, self._code, {id(node.item) for node in changed})
        packer = new_packer(seconds * _RESTORING_SHARE)
        pieces = packer.pack(tuple(result))
        size = sum(memoryview(each).nbytes for each in pieces)
        if size > cap:
            raise Doubt(f"with {packer.largest}, its {spell_bytes(size)} are more than the cache may hold")
        if packer.seconds + size / _BYTES_A_SECOND > seconds * _RESTORING_SHARE:
            raise too_slow(packer.largest)
        printed = Labelled("its output", "".join(parts[1] for kind, *parts in outputs if kind == "stream"))
        _refuse_passwords([*values.values(), printed])
        if _holds_any(pieces, hidden):
            parts = [*values.values(), *states]
            culprit = next(
                (each for each in parts if _holds_any(new_packer(seconds).pack(each), hidden)), shown
            )
            raise Doubt(f"{culprit.label} holds a secret, which is never written to disk")
        self._store.put(self.key, seconds, self._conditions(watched, packer, result), pieces, cap)

    def _rebound_slots(self) -> set[str]:
        """The globals that it read and then bound again. An id alone could have been used twice."""
        names = set()
        for label, slot in self._slots.items():
            if slot.key[0] and slot.place.get() is not slot.held:
                if slot.key[0] == id(self._namespace):
                    names.add(slot.key[1])
                elif label != "a mock":
                    raise Doubt(f"it changes {label}")
        return names

    def _refuse_by_what_it_did(self, watched: Watched, outputs: list[Output]) -> None:
        is_vouched = self._options.max_age is not None
        if watched.ran_tasks:
            raise Doubt("")
        if watched.loads_code:
            raise Doubt("it loads a pickle of the notebook's own classes")
        known = {key[1] for key in self._inputs.found.watched} | self._body.reading.binds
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
        if changed := [label for label in now if now[label] != self._ambient[label]]:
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

    def _conditions(self, watched: Watched, packer: Packer, result: Result) -> dict[str, Any]:
        reading, found = self._body.reading, self._inputs.found
        new = [name for name in list(sys.modules) if name not in self._modules]
        imports = [
            name
            for name in dict.fromkeys([*reading.imports, *new])
            if getattr(getattr(sys.modules.get(name), "__dict__", {}).get("__spec__"), "name", "") == name
            and not name.startswith("oryxnb")
        ]
        if local := [name for name in imports if name in new and is_user_module(name)]:
            raise Doubt(f"it imports {local[0]} on the way. Import that at the top of the cell")
        shows = any(
            kind != "stream" and "image" in str(list(parts[0]))
            for kind, *parts in result.outputs
            if kind != "clear"
        )
        drew = "matplotlib.pyplot" in sys.modules and bool(shows or packer.figures)
        may_draw = (
            drew
            or not {"matplotlib", "seaborn"}.isdisjoint(found.modules)
            or any(each.startswith("wrote:") for each in watched.reads)
        )
        modules = found.modules | packer.modules | {name.partition(".")[0] for name in imports}
        modules = {name for name in modules | ({"matplotlib"} if drew else set()) if not is_user_module(name)}
        return {
            "ambient": {k: v for k, v in self._ambient.items() if may_draw or k not in ambient.DRAWING},
            "left alone": {
                name: self._as_it_stands(name)
                for name in reading.binds - reading.reads - {*result.bound, *result.deleted}
            },
            "stopwatches": self._stopwatches.left_in({k: each.value for k, each in result.bound.items()}),
            "drawn": watched.drawn,
            "looked up": sorted(watched.looked_up),
            "reads": watched.reads,
            "outside": watched.outside,
            "imports": imports,
            "drew": drew,
            "modules": sorted(modules),
            "libraries": installed().versions_behind(frozenset(modules)),
        }


def _refuse_passwords(values: list[Labelled]) -> None:
    for each in values:
        is_text = type(each.value) is str and (len(each.value) < 10_000 or each is values[-1])
        columns = each.value.columns if is_frame_or_series(each.value) and each.value.ndim > 1 else ()
        if secrets.has_passwords(columns) or (
            is_text and secrets.without_passwords(each.value) != each.value
        ):
            raise Doubt(f"{each.label} holds a password, which is never written to disk")


def _holds_any(pieces: list[Any], hidden: list[str]) -> bool:
    if secrets.holds_marked_secret(pieces[0]):
        return True
    return bool(hidden) and any(secrets.occurs_in(piece, hidden) for piece in pieces)
