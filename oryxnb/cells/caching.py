"""One run of a cell under `%oryx on`: its key, the look-up before it, and storing what it left."""

from __future__ import annotations

import functools
import importlib
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from oryxnb.cells import ambient, refusals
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
        refusals.refuse_at_once(body.reading)
        self._is_vouched = options.max_age is not None
        self._inputs = inputs = Inputs(body.reading, namespace)
        self._stopwatches = Stopwatches(body.reading, inputs.sources_reached, namespace)
        refusals.refuse_by_text(
            body.reading, inputs, setups.seeded, self._stopwatches.only_time, self._is_vouched
        )
        if "xgboost" in inputs.found.modules and store.is_quick(TRAINED_ON + body.code):
            raise Doubt("a cell below trains an XGBoost model further, which needs its random state")
        self._slots = inputs.found.slots
        self._census = census = Census(
            ((k, s.held) for k, s in self._slots.items() if s.key[0]), self._is_vouched
        )
        for label, item in inputs.code.items():
            census.refer(f"code {label}", item)
            for at, cell in enumerate(getattr(item, "__closure__", None) or ()):
                census.refer(f"code {label} {at}", cell)
        epoch = store.resets([reset_name(body.code)])
        parts = [body.code, body.flags, inputs.digest, census.sharing, setups.digest, epoch, sys.version]
        self.key = digest_text(repr(parts))
        self._before = refusals.Before(body.reading, inputs)
        self._modules = set(sys.modules)
        self._code = functools.cache(
            lambda: code_by_name(body.reading.body, body.filename, body.flags, inputs.code.values())
        )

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
            conditions["ambient"].items() <= self._before.ambient.items()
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
        refusals.refuse_views_of(targets, self._census, self._namespace)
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
        self._before.refuse_changes(watched, outputs, self._is_vouched)
        changed = self._census.changed()
        refusals.refuse_views_of([node.item for node in changed], self._census, namespace)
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
        refusals.refuse_passwords([*values.values(), printed])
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
            "ambient": {
                k: v for k, v in self._before.ambient.items() if may_draw or k not in ambient.DRAWING
            },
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


def _holds_any(pieces: list[Any], hidden: list[str]) -> bool:
    if secrets.holds_marked_secret(pieces[0]):
        return True
    return bool(hidden) and any(secrets.occurs_in(piece, hidden) for piece in pieces)
