"""Which cells a name needs, from their text alone, for a notebook that has not run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from oryxnb.cells.reading import Reading, reading_of
from oryxnb.cells.setup import chain_of, may_set_up
from oryxnb.fingerprint.usage import changed_by, root_name

# Called for what they show, these leave a value as it was.
_ONLY_SHOW = {"print", "display", "head", "tail", "info", "describe", "plot", "hist", "show", "len", "type"}
_ONLY_SHOW |= {"summary", "value_counts", "run", "status", "preview", "outputLoad", "Workflow"}
_DRAWING = ("matplotlib", "seaborn", "plotly")


def cells_needed(cells: Sequence[str], names: Iterable[str]) -> list[int]:
    """The positions of the cells to run, in order, to give these names the values that they end with.

    Each cell is Python, with its magics as IPython's `transform_cell` spells them. A cell counts if it
    binds a needed name, may change its value in place, or sets up a library, as `np.random.seed(0)` does.
    A file that one cell writes and another reads is not seen, nor is a change through a second name.
    """
    readings = [reading_of(code) for code in cells]
    imported = {
        (alias.asname or alias.name.partition(".")[0]): getattr(node, "module", None) or alias.name
        for reading in readings
        for node in reading.nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    later: dict[str, set[str]] = {}
    changers: dict[str, set[str]] = {}  # by function, the globals that it plainly changes
    for reading in readings:
        for name, inner in reading.later.items():
            later.setdefault(name, set()).update(inner)
        changers |= _changed_when_called(reading)
    changes = [_may_change(reading, imported, later, changers) for reading in readings]
    chosen = {at for at, reading in enumerate(readings) if may_set_up(reading, imported)}
    # A function reads its globals when it is called, so each wish carries the place of the caller.
    wishes = [(name, len(cells), len(cells)) for name in names]
    wishes += [(name, at, at) for at in chosen for name in readings[at].reads]
    seen = set(wishes)
    for name, before, caller in wishes:
        for at in reversed(range(before)):
            reading = readings[at]
            if name in reading.binds or name in changes[at] or "*" in reading.binds:
                chosen.add(at)
                more = {(each, at, called) for each in reading.reads for called in (at, caller)}
                more |= {(each, caller, caller) for each in reading.later.get(name, ())}
                wishes += more - seen
                seen |= more
            if name in reading.surely_binds:
                break
    return sorted(chosen)


def _changed_when_called(reading: Reading) -> dict[str, set[str]]:
    found = {}
    for node in reading.nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            inner = list(ast.walk(node))
            names = {root_name(value) for each in inner for value in changed_by(each)}
            names |= {name for each in inner if isinstance(each, ast.Global) for name in each.names}
            found[node.name] = names & reading.later.get(node.name, set())
    return found


def _may_change(
    reading: Reading, imported: dict[str, str], later: dict[str, set[str]], changers: dict[str, set[str]]
) -> set[str]:
    names = set(reading.changes)
    for call in reading.bare_calls:
        root, *attributes = chain_of(call.func) or [""]
        if _ONLY_SHOW.isdisjoint([root, *attributes]) and not imported.get(root, "").startswith(_DRAWING):
            names |= {root if attributes else "", *map(root_name, call.args)}
    calls = [chain_of(node.func) for node in reading.nodes if isinstance(node, ast.Call)]
    names |= {chain[0] for chain in calls if len(chain) > 1 and "fit" in chain[-1].split("_")}
    called = [chain[0] for chain in calls if chain]
    for name in called:
        called += later.get(name, set()).difference(called)
        names |= changers.get(name, set())
    return names - imported.keys()
