"""A random stream for each task.

While a task runs, each generator that a cell seeded is set from that seed and the task's identity, and
afterwards it is put back. So a task's numbers don't depend on what else ran, and no two tasks share any.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any, NamedTuple

from oryxnb.fingerprint.values import Digested, digest_text, digest_value
from oryxnb.kernel import kernel
from oryxnb.tracking import cells
from oryxnb.tracking.imports import when_imported
from oryxnb.tracking.recorder import cell_recorders, recorders
from oryxnb.tracking.replacing import replace_for_good


class _Shared(NamedTuple):
    """A module's one generator for all callers."""

    seeder: str
    get: Callable[[Any], Any]
    put: Callable[[Any, Any], Any]
    seed: Callable[[Any, int], Any]
    comparable: Callable[[Any], Any] = lambda state: state


def _numpy_position(state: dict[str, Any]) -> Any:
    return state["has_gauss"], [bytes(v) if hasattr(v, "shape") else v for v in state["state"].values()]


_SHARED = {
    "random": _Shared(
        "seed",
        lambda m: m.getstate(),
        lambda m, state: m.setstate(state),
        lambda m, n: m.shuffle.__self__.seed(n),
    ),
    "numpy.random": _Shared(
        "seed",
        lambda m: m.get_state(legacy=False),
        lambda m, state: m.set_state(state),
        lambda m, n: m.shuffle.__self__.seed(_words(n)),
        _numpy_position,
    ),
    "torch": _Shared(
        "manual_seed",
        lambda m: m.get_rng_state(),
        lambda m, state: m.set_rng_state(state),
        lambda m, n: m.random.manual_seed(n >> 65),
        lambda state: bytes(state.tolist()),
    ),
}


def _words(number: int) -> list[int]:
    return [number >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]


class Seeds(dict[str, str]):
    """By module, a digest of the last seed that a cell gave it."""


def seed_state(seeds: dict[str, str], module: str, task: Callable[[], str]) -> str:
    return digest_text(seeds[module] + task()) if module in seeds else "none"


class Streams:
    """The generators of one running task."""

    def __init__(
        self, seeds: dict[str, str], generators: list[Any], task: Callable[[], str], is_alone: bool
    ) -> None:
        """Among other threads a task is not `is_alone`, and can have no stream: `finish` says if it needed
        one.
        """
        self._seeds, self._task, self._is_alone = seeds, task, is_alone
        self._cells_seeds = dict(kernel[Seeds])
        self._found: dict[str, Any] = {}
        self._starts: dict[str, Any] = {}
        self._drawn: dict[str, bool] = {}  # before the task gave a seed of its own
        self._own = [(each, _give_stream(each, task())) for each in generators]
        for name in _SHARED:
            if name in sys.modules:
                self._begin(name, sys.modules[name])
            elif name in seeds:  # in a worker
                when_imported(name, functools.partial(self._begin, name), "stream")

    def _begin(self, name: str, module: ModuleType) -> None:
        shared = _SHARED[name]
        self._found[name] = state = shared.get(module)
        if name in self._seeds and self._is_alone:
            shared.seed(module, int(seed_state(self._seeds, name, self._task), 16))
            state = shared.get(module)
        self._starts[name] = shared.comparable(state)

    def _has_moved(self, name: str) -> bool:
        shared = _SHARED[name]
        return (
            name not in self._starts or shared.comparable(shared.get(sys.modules[name])) != self._starts[name]
        )

    def is_unused(self) -> bool:
        return not (
            self._own or self._drawn or any(map(self._has_moved, _SHARED.keys() & sys.modules.keys()))
        )

    def note_seeding(self, name: str) -> None:
        self._drawn.setdefault(name, name in self._starts and self._has_moved(name))

    def finish(self) -> dict[str, str]:
        """Put the generators back. Gives a read for each shared one that the task drew from."""
        for generator, state in self._own:
            _inner(generator).__setstate__(state)
        reads = {}
        for name in _SHARED.keys() & sys.modules.keys():
            if self._drawn[name] if name in self._drawn else self._has_moved(name):
                reads[f"seed:{name}"] = seed_state(self._seeds, name, self._task)
            was_set = name in self._seeds or name in self._drawn
            is_as_found = kernel[Seeds].get(name) == self._cells_seeds.get(
                name
            )  # a cell may have run meanwhile
            if was_set and is_as_found and name in self._found:
                _SHARED[name].put(sys.modules[name], self._found[name])
        return reads

    def needed_a_stream(self, reads: dict[str, str]) -> bool:
        return not self._is_alone and (bool(self._drawn) or any(state != "none" for state in reads.values()))


class Draws:
    """What an ordinary cell does with the shared generators, which it uses as they are."""

    def __init__(self) -> None:
        self._starts = {name: self._position(name) for name in _SHARED if name in sys.modules}
        self._drawn: dict[str, bool] = {}  # before the cell gave a seed of its own
        for name in _SHARED.keys() - self._starts.keys():
            when_imported(
                name, lambda m: self._starts.update({m.__name__: self._position(m.__name__)}), "cell"
            )

    @staticmethod
    def _position(name: str) -> Any:
        return _SHARED[name].comparable(_SHARED[name].get(sys.modules[name]))

    def note_seeding(self, name: str) -> None:
        self._drawn.setdefault(name, self._position(name) != self._starts.get(name))

    def finish(self, is_read: bool) -> tuple[dict[str, str], dict[str, Any]]:
        """By module: a digest of where each began that it drew from, and the state of each that it set."""
        moved = {name for name, start in self._starts.items() if self._position(name) != start}
        drawn = [name for name in self._starts if self._drawn.get(name, is_read or name in moved)]
        left = {name: _SHARED[name].get(sys.modules[name]) for name in moved | self._drawn.keys()}
        return {name: digest_value(self._starts[name]) for name in drawn}, left


def shared_position(name: str) -> str:
    return digest_value(Draws._position(name)) if name in sys.modules else ""


def shared_states() -> dict[str, Any]:
    return {name: _SHARED[name].get(sys.modules[name]) for name in _SHARED if name in sys.modules}


def put_shared(states: dict[str, Any]) -> None:
    for name, state in states.items():
        _SHARED[name].put(sys.modules[name], state)


def _inner(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)


def _give_stream(generator: Any, task: str) -> Any:
    """Gives the state to put back."""
    inner = _inner(generator)
    state = inner.__getstate__()
    number = int(digest_text(Digested(generator, by_seed=True).digest + task), 16)
    if inner is not generator:
        inner.__setstate__(type(inner)(number).__getstate__())
    else:
        generator.seed(_words(number) if hasattr(generator, "get_state") else number)
    return state


def watch_seeds() -> None:
    for name in _SHARED:
        # A seed that was given before oryxnb was imported is known only by the state that it left.
        if name in sys.modules and _may_have_been_seeded():
            kernel[Seeds][name] = digest_value(_SHARED[name].comparable(_SHARED[name].get(sys.modules[name])))
        when_imported(name, _watch_seeder, "seeds")
    when_imported("numpy.random", _watch_new_generators, "entropy")


def _watch_new_generators(module: Any) -> None:
    """A library that is given no seed makes a generator of its own, which no cell can see."""
    original = module.default_rng

    @functools.wraps(original)
    def default_rng(seed: Any = None) -> Any:
        for recorder in cell_recorders() if seed is None else ():
            recorder.took_entropy = True
        return original(seed)

    replace_for_good(module, "default_rng", default_rng)


def _may_have_been_seeded() -> bool:
    return any(re.search(r"seed\w*\(", text) for text in cells.lines_run())


def _watch_seeder(module: ModuleType) -> None:
    name, attribute = module.__name__, _SHARED[module.__name__].seeder
    original = getattr(module, attribute)
    is_method = isinstance(original, MethodType)
    function = original.__func__ if is_method else original

    @functools.wraps(function)
    def seed(*args: Any, **kwargs: Any) -> Any:
        if not is_method or args[0] is original.__self__:  # and not a copy, which pickling makes
            _note_seed(name, [*args[is_method:], *kwargs.values()])
        return function(*args, **kwargs)

    replace_for_good(module, attribute, seed)
    # Numba knows `seed` by its identity, as the module had it when Numba first compiled something.
    pair = [getattr(module, attribute), original][:: 1 if "numba.cpython.randomimpl" in sys.modules else -1]
    when_imported("numba.extending", functools.partial(_teach_numba, *pair), name)


def _note_seed(name: str, given: list[Any]) -> None:
    for recorder in (running := recorders()) or cell_recorders():
        recorder.note_seeding(name)
    if not running and given and given[0] is not None:
        kernel[Seeds][name] = digest_value(
            [int(each) if hasattr(each, "is_integer") and each == int(each) else each for each in given]
        )
    elif not running:
        kernel[Seeds].pop(name, None)


def _teach_numba(unknown: Any, known: Any, extending: ModuleType) -> None:
    extending.overload(unknown)(lambda seed: lambda seed: known(seed))
