"""Which cells a name needs, from their text alone, for a notebook that has not run."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from oryxnb.cells.reading import Reading, reading_of
from oryxnb.cells.setup import chain_of, may_set_up
from oryxnb.fingerprint.usage import changed_by, root_name

# Called for what they show, these leave a value as it was.
_ONLY_SHOW = {"print", "display", "head", "tail", "info", "describe", "plot", "hist", "show", "len", "type"}
_ONLY_SHOW |= {"summary", "value_counts", "run", "status", "preview", "outputLoad", "Workflow"}
_PASS_ON = {"zip", "enumerate", "list", "tuple", "dict", "sorted", "reversed"}
_STREAMS = {"default_rng", "RandomState", "Random", "Generator", "iter", "open", "count", "cycle"}
_CHANGES_ARGUMENTS = "its arguments"
_DRAWING = ("matplotlib", "seaborn", "plotly")


def cells_needed(cells: Sequence[str], names: Iterable[str]) -> list[int]:
    """The positions of the cells to run, in order, to give these names the values that they end with.

    Each cell is Python, with its magics as IPython's `transform_cell` spells them. A cell counts if it
    binds a needed name, may change its value in place, or sets up a library, as `np.random.seed(0)` does.
    A file that one cell writes and another reads is not seen.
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
    sharing, streams = _sharing(readings, later), _streams(readings)
    changes = []
    for reading in readings:
        changed = _may_change(reading, imported, later, changers) | _advanced(reading, streams, later)
        changes.append(changed.union(*(sharing.get(name, ()) for name in changed)) - imported.keys())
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
            calls = [each.value for each in inner if isinstance(each, ast.Expr)]
            for call in [each for each in calls if isinstance(each, ast.Call)]:
                if _ONLY_SHOW.isdisjoint(chain := chain_of(call.func)):
                    names |= {*chain[:1], *map(root_name, call.args)}
            found[node.name] = names & reading.later.get(node.name, set())
            if names - found[node.name] - {""}:  # a local may be another name for an argument
                found[node.name].add(_CHANGES_ARGUMENTS)
    return found


def _bindings(readings: list[Reading]) -> Iterator[tuple[set[str], ast.expr]]:
    """Each assignment or loop: the names that it binds, and the expression that they come from."""
    for node in (node for reading in readings for node in reading.nodes):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.For):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for each in targets for part in ast.walk(each) if isinstance(part, ast.Name)]
            if value := node.iter if isinstance(node, ast.For) else node.value:
                yield {part.id for part in parts if isinstance(part.ctx, ast.Store)}, value


def _held_by(value: ast.expr, functions: Container[str]) -> set[str]:
    """The names whose objects, or parts of them, an expression may give without a copy."""
    inner: list[Any] = []
    match value:
        case ast.Name():
            return {value.id}
        case ast.Attribute() | ast.Subscript() | ast.Starred():
            inner = [value.value]
        case ast.List() | ast.Tuple():
            inner = value.elts
        case ast.Dict():
            inner = value.values
        case ast.Call(func=ast.Attribute(attr="items" | "values" | "get" | "setdefault", value=owner)):
            inner = [owner]
        case ast.Call(func=ast.Name(id=name)) if name in _PASS_ON or name in functions:
            inner = [*value.args, *(each.value for each in value.keywords)]
    return set().union(*(_held_by(each, functions) for each in inner))


def _sharing(readings: list[Reading], functions: Container[str]) -> dict[str, set[str]]:
    """By name, all the names that may lead to the same objects."""
    groups: dict[str, set[str]] = {}
    for names, value in _bindings(readings):
        if names and (held := _held_by(value, functions)):
            group = set().union(names, held, *(groups.get(name, ()) for name in names | held))
            groups.update(dict.fromkeys(group, group))
    return groups


def _streams(readings: list[Reading]) -> set[str]:
    """The names of what merely using advances: generators of random numbers, iterators and files."""
    return {
        name
        for names, value in _bindings(readings)
        if isinstance(value, ast.GeneratorExp) or not _STREAMS.isdisjoint(chain_of(value)[-1:])
        for name in names
    }


def _advanced(reading: Reading, streams: set[str], later: dict[str, set[str]]) -> set[str]:
    reached = list(reading.reads)
    for name in reached if streams else ():
        reached += later.get(name, set()).difference(reached) if name in reading.called else ()
    return streams.intersection(reached)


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
    for node in reading.nodes:
        if isinstance(node, ast.Call) and _CHANGES_ARGUMENTS in changers.get(
            "".join(chain_of(node.func)[:1]), ()
        ):
            names.update(map(root_name, [*node.args, *(each.value for each in node.keywords)]))
    decorators = [chain_of(each) for node in reading.nodes for each in getattr(node, "decorator_list", ())]
    called = [chain[0] for chain in [*calls, *decorators] if chain]
    for name in called:
        called += later.get(name, set()).difference(called)
        names |= changers.get(name, set())
    return names - imported.keys()
