"""What a cell changed in place, and which names share objects."""

from __future__ import annotations

import ast
import re
from types import ModuleType

from oryxnb.basics import is_array
from oryxnb.cells.cell import Ties
from oryxnb.cells.following import Notebook
from oryxnb.cells.looks import Look
from oryxnb.cells.reach import Start
from oryxnb.cells.reading import Reading
from oryxnb.cells.setup import chain_of, only_shows

_CHANGES = re.compile(
    "(partial_)?fit|train|compile|execute|add|put|set|load|update|write|step|create|register"
)
_BORROWERS = {"pyarrow", "polars", "torch"}  # whose objects may use an array's memory, with no sign of it
_ASKS = re.compile("execute|sql|query|table|read_|cursor")


def changed_in_place(
    notebook: Notebook, reading: Reading, start: Start, bound: set[str], ran_tasks: bool
) -> dict[str, Look]:
    """With a new look at each. Other names for a changed object count too."""
    namespace, held = notebook.namespace, notebook.held
    acted_on = _acted_on(reading, reading)
    drawn_on = {name for name in _handled(reading) & start.reached.keys() if held[name].look.is_drawn_on}
    asks_again = any(map(_ASKS.search, start.outside.mentions))
    ends = [call.func for call in reading.bare_calls if reading.ends_with(call)]
    last_calls = dict(chain for chain in map(chain_of, ends) if len(chain) == 2)
    changed, touched = {}, set[int]()
    used = start.reached.keys() | reading.binds | start.changes
    for name in used & held.keys() & namespace.keys():
        before = held[name].look
        if isinstance(namespace[name], ModuleType) and name not in bound:
            continue
        if name in bound:  # as in `a += b`, which may have changed what other names hold
            touched |= before.parts | before.memory if name in start.reached else set()
            continue
        if not before.parts and name not in reading.binds and name not in start.changes:
            continue
        look = Look(namespace[name], namespace)
        # What changed nothing this time may do so with other inputs, so it counts all the same.
        is_plain = name in start.changes or name in reading.binds or (name in acted_on and not look.is_table)
        is_used_up = before.is_used_up or (before.is_cursor and not asks_again)
        is_plain |= name in drawn_on or (is_used_up and name in start.reached)
        # A last call is mostly made to be shown. Where no digest can tell, its name must.
        is_plain |= not look.is_whole and bool(_CHANGES.match(last_calls.get(name, "")))
        if ran_tasks and not is_plain:  # the engine accounts for what tasks change
            held[name].look = look
        elif look.digest != before.digest or (is_plain and "oryxnb" not in look.modules):
            changed[name] = look
            touched |= before.parts | before.memory
    at_risk = _changed_before_bound(reading) & bound & start.reached.keys()
    objects = set[int]()
    for each in map(held.__getitem__, (changed.keys() | at_risk) & held.keys()):
        # The array behind a view, or the figure behind axes.
        bases = each.look.parts & each.look.memory if each.look.is_table or each.look.is_drawn_on else ()
        objects |= {each.identity, *bases}
    written = [namespace.get(name) for name in changed.keys() | (start.changes & bound)]
    is_lent = any(map(is_array, written))
    for name in held.keys() - changed.keys() - bound if touched else ():
        may_share = is_lent and not _BORROWERS.isdisjoint(held[name].look.modules)
        if (may_share or held[name].look.shares(touched)) and (other := notebook.holding(name)):
            look = Look(namespace[name], namespace)
            holds_one = other.identity in objects or not objects.isdisjoint(other.look.objects)
            if holds_one or look.digest != other.look.digest:
                changed[name] = look
    return changed


def _acted_on(part: Reading, whole: Reading) -> set[str]:
    """The names whose methods it calls for their effect."""
    calls = [chain_of(call.func) for call in part.bare_calls if not whole.ends_with(call)]
    return {chain[0] for chain in calls if len(chain) > 1 and not only_shows(chain)}


def _handled(reading: Reading) -> set[str]:
    """The names that its calls are made on, or are given, other than to show or save them."""
    found = set[str]()
    for call in (node for node in reading.nodes if isinstance(node, ast.Call)):
        chain = chain_of(call.func)
        if chain[-1:] not in (["print"], ["display"], ["len"], ["type"]):
            found.update(chain[:1] if chain and not re.match("get_|savefig|show", chain[-1]) else ())
            found.update(
                name
                for each in [*call.args, *(k.value for k in call.keywords)]
                for name in chain_of(each)[:1]
            )
    return found


def _changed_before_bound(reading: Reading) -> set[str]:
    found, bound = set[str](), set[str]()
    for part in reading.statements if reading.changes or reading.bare_calls else ():
        found |= (part.changes | _acted_on(part, reading)) - bound
        bound |= part.surely_binds
    return found


def aliases_before(notebook: Notebook, names: set[str], start: Start) -> set[tuple[str, str]]:
    """Each of these names, with each that held any of its objects before the cell ran."""
    return {
        (name, other)
        for name in names
        if (objects := start.reached[name].look.objects)
        for other, held in notebook.held.items()
        if not objects.isdisjoint(held.look.parts)
    }


def ties_after(notebook: Notebook, bound: set[str], mutates: set[str], start: Start) -> dict[str, Ties]:
    parts = {name: notebook.held[name].look.objects for name in notebook.held.keys() & {*bound, *mutates}}
    parts = {name: each for name, each in parts.items() if each}
    return {
        name: Ties(
            {other for other, held in start.reached.items() if not own.isdisjoint(held.look.parts)},
            {other for other in bound & parts.keys() if not own.isdisjoint(parts[other])},
        )
        for name, own in parts.items()
    }
