"""Running stale cells again, and leaving the rest of the kernel as it was."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from oryxnb.cells import cautions, memos, modules, surroundings
from oryxnb.cells.cell import QUICK_SECONDS, Cell
from oryxnb.cells.following import DELETED, Notebook
from oryxnb.cells.given import given
from oryxnb.cells.looks import Look
from oryxnb.cells.reading import reading_of
from oryxnb.cells.standing import Aside, Standing
from oryxnb.errors import OryxError
from oryxnb.fingerprint.values import Digested
from oryxnb.tracking import caches, streams
from oryxnb.units import duration
from oryxnb.workflow import Workflow
from oryxnb.workflow.followed import GIVEN, Reached


class StaleCellError(OryxError):
    """A cell must run again, and oryxnb will not or cannot run it."""


class Shell(Protocol):
    def rerun(self, cell: Cell, may_run: bool, may_restore: bool) -> bool:
        """Says whether the cell was run or restored."""

    def say(self, text: str) -> None: ...


class Mender:
    def __init__(self, notebook: Notebook, shell: Shell) -> None:
        self._notebook, self._shell = notebook, shell
        self.namespace, self.path = notebook.namespace, notebook.page.path
        self._emptied: list[object] = []  # the caches, in this round of mending
        self._told: dict[Cell | str, float] = {}

    def _is_news(self, subject: Cell | str, request: float) -> bool:
        """A doubt is told once each time that the user runs a cell."""
        before, self._told[subject] = self._told.get(subject), request
        return before != request

    def _wanted(self, standing: Standing, names: Iterable[str]) -> dict[str, Cell]:
        return {name: cell for name in sorted(names) if (cell := standing.maker(name))}

    def note_use(self) -> None:
        if self._notebook.running and threading.current_thread() is threading.main_thread():
            self._notebook.ran_tasks = True

    def settings_read(self, reached: Callable[[], Reached]) -> set[str]:
        known = list(filter(surroundings.is_setting, self._notebook.stream_writers))
        return surroundings.read_by_tasks(known, reached()) if known else set()

    def files_read(self) -> set[tuple[str, str]]:
        return {read for cell in list(self._notebook.cells.values()) for read in cell.files.items()}

    def blockers(self, names: Collection[str]) -> dict[str, str]:
        """For each name that is not up to date, the reason that a task which reads it waits."""
        standing, found = Standing(self._notebook), dict[str, str]()
        sources = given(self._notebook, names).keys()
        for name, cell in self._wanted(standing, {*names, *sources}).items():
            chosen = [*standing.behind(standing.retied()), *[cell] * standing.is_displaced(name, cell)]
            chosen += standing.to_redo([cell])
            if cells := standing.to_run({name: cell}, chosen):
                held_up = [name, *(each for each in names if name in sources and each.startswith(GIVEN))]
                found |= dict.fromkeys(held_up, f"{_culprit(standing, cells).name} must run first")
        return found

    def catch_up(self, names: Collection[str]) -> bool:
        """Before tasks run. Says whether anything that they read may have changed."""
        running = self._notebook.running
        request = running.asked_at if running else time.time()
        had_left_overs = any(map(surroundings.is_setting, names)) and self._clear_for_tasks(names, request)
        standing, sources = Standing(self._notebook), given(self._notebook, names)
        wanted = self._wanted(standing, {*names, *sources})
        displaced = [cell for name, cell in wanted.items() if standing.is_displaced(name, cell)]
        upstream = [cell for cell in standing.upstream(wanted.values()) if cell is not running]
        if (doubt := cautions.about_order(standing, upstream)) and self._is_news("order", request):
            self._shell.say(f"{doubt}.")
        ran = self._mend(
            standing, wanted, [], is_asked_for=False, forced=displaced + standing.to_redo(upstream)
        )
        if ran:
            self._shell.say(f"Ran first, being out of date: {', '.join(cell.name for cell in ran)}.")
        if deleted := cautions.just_deleted(standing, ran):
            self._shell.say(
                f"{_capital(deleted.name)} was deleted, so it is left out. If you have merged or pasted it, "
                "save the notebook and run this again."
            )
        for name, read in sorted(sources.items()):
            now = self._notebook.holding(name)
            if (
                now
                and now.writer
                and now.writer is not self._notebook.running
                and now.version != read.version
            ):
                raise StaleCellError(
                    f"This run was given an out-of-date {name}. {_capital(now.writer.name)} has now made it "
                    "again, so start the run once more."
                )
        standing = Standing(self._notebook) if ran else standing
        for cell in standing.upstream(self._wanted(standing, wanted).values()):
            if cell is not running and (mark := standing.mark(cell)) and self._is_news(cell, request):
                how = " To rebuild it, press Run in: %oryx cells" * (cell in standing.to_rebuild([cell]))
                _warn(f"Restart & Run All may give another result, because of {cell.name}: {mark}.{how}")
        if (changed := cautions.unrun(standing, upstream, wanted)) and self._is_news("unrun", request):
            _warn(
                f"Restart & Run All may give another result: a saved cell that sets {changed} is new or "
                "edited, and has not run. Run it first."
            )
        lost = [name for name in sorted(names) if cautions.is_orphan(standing, name)]
        if lost and self._is_news(" ".join(lost), request):
            _warn(
                f"Restart & Run All may fail. A task reads {', '.join(lost)}, which no cell makes any more."
            )
        return bool(ran) or had_left_overs

    def run(self, cells: list[Cell], forced: Collection[Cell]) -> list[Cell]:
        """Run in the graph: bring these up to date whatever it takes. The `forced` run even if they are."""
        standing = Standing(self._notebook)
        forced = [*forced, *standing.to_rebuild(cells)]
        self._unset_dropped(standing)
        for name in list(self._notebook.stream_writers) if cells == standing.order else ():
            if changes := standing.void_changes(name):  # though no cell has used it since
                self._notebook.journal.undo(changes, standing.order)
                standing = Standing(self._notebook)
        ran = self._mend(standing, {}, cells, is_asked_for=True, forced=forced)
        wanted: dict[str, Cell] = {}
        # Remaking one variable may overwrite another.
        while (more := (standing := Standing(self._notebook)).to_put_back(cells)).keys() - wanted.keys():
            wanted |= more
            ran += self._mend(standing, wanted, cells, is_asked_for=True)
        for name, cell in standing.generators_moved(cells).items():
            surroundings.put(*cell.streams[name])
            self._notebook.stream_writers[name] = cell
            self._notebook.drifted.discard(name)
        return ran

    def _unset_dropped(self, standing: Standing, is_wanted: Callable[[str], bool] = bool) -> bool:
        """What no cell sets any more goes back as the other cells leave it. Says whether there was any."""
        notebook, last, attributes = self._notebook, standing.last_writers(), standing.attributes_for(None)
        settings = list(filter(is_wanted, standing.dropped_settings()))
        dropped = attributes.keys() & standing.dropped_attributes()
        dropped = {each for each in dropped if is_wanted(surroundings.state_in(each[0]))}
        for name in settings:
            if name in last:
                notebook.stream_writers[name] = last[name]
                surroundings.put(*last[name].streams[name])
            else:
                del notebook.stream_writers[name]
                surroundings.put(name, notebook.first_settings.get(name))
        for each in dropped:
            modules.put(each, attributes[each])
            del notebook.assigners[each]
        return bool(settings or dropped)

    def _clear_for_tasks(self, names: Collection[str], request: float) -> bool:
        """Rid the settings and modules that tasks read of what no cell does to them any more."""
        standing = Standing(self._notebook)
        # A store's path may be relative, so the folder stays.
        found = self._unset_dropped(standing, lambda name: name in names and name != surroundings.FOLDER)
        for name in filter(surroundings.is_setting, names):
            changes = standing.void_changes(name)
            makers = [each.cell for each in changes if each.cell in standing.position]
            if changes and all(each.is_repeatable for each in makers):
                self._notebook.journal.undo(changes, standing.order)
                found = True
            elif changes and self._is_news(name, request):
                _warn(
                    f"Restart & Run All may give another result: {name} holds a change from an earlier run "
                    f"of {changes[0].cell.name}. To rebuild it, press Run in: %oryx cells"
                )
        return found

    def _mend(
        self,
        standing: Standing,
        wanted: dict[str, Cell],
        goals: list[Cell],
        is_asked_for: bool,
        forced: Collection[Cell] = (),
    ) -> list[Cell]:
        notebook, ran = self._notebook, list[Cell]()
        turned: set[Cell] = set()  # each skipped a branch this time, which sends us back for a value

        owing: list[Cell] = []  # each must make a change again, which was undone

        def todo() -> list[Cell]:
            behind = standing.behind([*goals, *standing.retied(), *owing])
            marked = standing.to_rebuild(goals) if is_asked_for else []  # a rerun may change how they show
            chosen = [*behind, *(cell for cell in (*forced, *marked) if cell not in ran)]
            return standing.to_run(wanted, chosen)

        if not (cells := todo()):
            return []
        with self._sparing_the_rest(standing, ran, wanted) as aside:
            while cells:
                cell = cells[0]
                if (name := standing.lacks(cell)) or ran.count(cell) > 2 + len(turned):
                    what = name or "A value"
                    raise StaleCellError(
                        f"{what} can't be made as {cell.name} needs it. Use Restart & Run All."
                    )
                if standing.is_edited(cell):
                    raise StaleCellError(
                        f"{_capital(cell.name)} must run again, and was edited since it ran. Run it yourself."
                    )
                if not is_asked_for and (marked := _built_on(standing, cell)):
                    raise StaleCellError(
                        f"{_capital(cell.name)} would make its change a second time, because of "
                        f"{marked.name}: {standing.mark(marked)}. To rebuild both, press Run in: %oryx cells"
                    )
                if changes := standing.to_undo(cell):
                    makers = [each.cell for each in changes if each.cell in standing.position]
                    if not is_asked_for and (dear := [each for each in makers if not each.is_repeatable]):
                        raise StaleCellError(
                            f"{_capital(cell.name)} must run again, but {dear[0].name} has changed "
                            f"{changes[0].name}. To rebuild that, press Run in: %oryx cells"
                        )
                    notebook.journal.undo(changes, standing.order)
                    owing += makers
                    standing = Standing(notebook, ran, aside)
                    cells = todo()
                    continue
                if clash := standing.set_below(cell):
                    raise StaleCellError(
                        f"{_capital(cell.name)} must run again, but {clash[1].name}, which is below it, has "
                        f"changed {clash[0]}. Use Restart & Run All."
                    )
                for name, provider in standing.providers[cell].items():
                    if provider and standing.is_aside(name, provider):
                        notebook.held[name], self.namespace[name] = aside[name]
                notebook.places = standing.order
                is_fresh = cell in forced and not standing.causes(cell) and not standing.mark(cell)
                self._run_one(standing, cells, is_asked_for, may_restore=not is_fresh)
                ran.append(cell)
                for name, provider in standing.providers[cell].items():  # a later cell's equal value stood in
                    if (
                        provider
                        and name in cell.reads
                        and cell.reads[name].version == provider.writes.get(name)
                    ):
                        cell.reads[name] = cell.reads[name]._replace(source=provider)
                turned.update([cell] * bool(cell.left_over))
                if cell.error:
                    raise StaleCellError(_failure(Standing(notebook), cell))
                standing = Standing(notebook, ran, aside)
                cells = todo()
        return ran

    @contextmanager
    def _sparing_the_rest(
        self, standing: Standing, ran: list[Cell], wanted: dict[str, Cell]
    ) -> Iterator[Aside]:
        """What a cell further down had bound goes back to that cell's value, and so do the generators."""
        notebook, namespace = self._notebook, self.namespace
        before = {name: (held, namespace[name]) for name in notebook.held if (held := notebook.holding(name))}
        generators, writers = streams.shared_states(), dict(notebook.stream_writers)
        generators |= {name: surroundings.present(name) for name in filter(surroundings.is_setting, writers)}
        reached, attributes = notebook.reached, {each: modules.get(each) for each in notebook.originals}
        try:
            yield before
        finally:
            notebook.places, notebook.reached, self._emptied = [], reached, []
            for name, (held, value) in before.items():
                makers = [standing.position[cell] for cell in ran if name in cell.writes]
                place = standing.position.get(held.writer, -1) if held.writer else len(standing.order)
                is_taken = makers and held.writer not in ran and place > max(makers)
                is_taken = is_taken and (held.writer is None or name in held.writer.writes)
                is_taken = is_taken and wanted.get(name, held.writer) is held.writer
                # An operator belongs to the flow that was replaced.
                is_taken = is_taken and not held.look.has_operators
                if is_taken and Look(value, namespace).digest == held.look.digest:  # not changed in place
                    namespace[name], notebook.held[name] = value, held
                is_remade = isinstance(value, Workflow) and type(namespace.get(name)) is type(value)
                if is_remade and not any(id(value) in each.look.parts for each in notebook.held.values()):
                    vars(value).update(vars(namespace[name]))  # an open widget may still hold it
            for name, cell in standing.last_writers().items():  # made only for a cell above its `del`
                is_unwanted = cell.writes[name] == DELETED and name not in before and name not in wanted
                if is_unwanted and standing.holder(name) in ran:
                    del namespace[name], notebook.held[name]
            last = standing.attributes_for(None)
            attributes |= {each: last[each] for cell in ran for each in cell.assigned if each in last}
            for each, value in attributes.items():
                modules.put(each, value)
            for name, writer in writers.items():
                setters = [cell for cell in ran if name in cell.writes and surroundings.is_setting(name)]
                place = standing.position.get(writer, -1)
                is_stuck = name.startswith(surroundings.FILE) or any(name in cell.lasting for cell in setters)
                if setters and (is_stuck or standing.position[setters[-1]] >= place):
                    surroundings.put(*setters[-1].streams[name])
                    notebook.stream_writers[name] = setters[-1]
                elif writer not in ran and (writer in standing.position or surroundings.is_setting(name)):
                    module = writer.streams[name][0]
                    surroundings.put(module, generators[module])
                    notebook.stream_writers[name] = writer

    def _forget_answers(self, standing: Standing, cell: Cell) -> None:
        """A function under `@cache`, or compiled, would answer from the values and files that it had."""
        causes, found = {cause.name for cause in standing.causes(cell)}, list[tuple[int, object]]()
        memos.forget_outdated(self._notebook.memories, cell.memos)
        if any(map(surroundings.is_setting, causes)):
            found += [(0, each) for each in memos.caches_at(cell.memos)]
        for name in cell.reads:
            if (held := self._notebook.holding(name)) and held.look.functions:
                behind = list(held.look.reads)
                for each in filter(None, map(self._notebook.holding, behind)):
                    behind += each.look.reads.difference(behind)
                if name in cell.twice or any(
                    not each or each in behind or surroundings.is_setting(each) for each in causes
                ):
                    found += [(len(behind), each) for each in Digested(self.namespace[name]).caches]
        for _, cache in sorted(
            found, key=lambda pair: pair[0]
        ):  # a compiled one takes in those that it calls
            if not any(cache is each for each in self._emptied):  # a cell above may have changed an answer
                self._emptied.append(cache)
                caches.empty_if_outdated(cache, os.urandom(8).hex(), lambda *_: False)

    @contextmanager
    def _without(self, names: set[str]) -> Iterator[None]:
        """Each goes back if the cell does not make it again."""
        taken = {name: self.namespace.pop(name) for name in names & self.namespace.keys()}
        try:
            yield
        finally:
            self.namespace.update({k: v for k, v in taken.items() if k not in self.namespace})

    def _run_one(self, standing: Standing, cells: list[Cell], is_asked_for: bool, may_restore: bool) -> None:
        cell = cells[0]
        obstacle = "" if is_asked_for else cell.effect
        if threading.current_thread() is not threading.main_thread():
            obstacle = "this is not the notebook's own thread"
        if not obstacle:
            writers = self._notebook.stream_writers
            for attribute, value in standing.attributes_for(cell).items():
                modules.put(attribute, value)
            for name, state in standing.display_for(cell).items():
                surroundings.put(name, state)
            above = standing.last_writers(above=cell)
            # It may draw this time, though it did not the last.
            draws = {
                k: each for k, each in above.items() if k in each.streams and not surroundings.is_setting(k)
            }
            for name, each in (draws | standing.providers[cell]).items():
                if name.startswith(surroundings.FILE) and not each:
                    continue
                if each and name in each.streams:
                    surroundings.put(*each.streams[name])
                    writers[name] = each
                elif name in writers and not (
                    name.startswith(surroundings.VARIABLE) and standing.is_dropped(name, writers[name])
                ):
                    del writers[name]
                    if name in self._notebook.first_settings:
                        surroundings.put(name, self._notebook.first_settings[name])
            if is_asked_for or cell.seconds < QUICK_SECONDS:
                self._forget_answers(standing, cell)
            unread = (cell.bound | reading_of(cell.code).binds) - cell.reads.keys()
            its_own = (cell.founded | unread) - above.keys()
            with self._without(its_own | standing.builtins_for(cell)):
                if self._shell.rerun(cell, is_asked_for or cell.seconds < QUICK_SECONDS, may_restore):
                    return
            obstacle = f"it takes {duration(cell.seconds)}"
        culprit = _culprit(standing, cells)
        why = (
            "; ".join(dict.fromkeys(cause.text for cause in standing.causes(culprit)))
            or "its result was overwritten"
        )
        first = "It" if culprit is cell else f"{_capital(cell.name)} must run before it, and"
        raise StaleCellError(
            f"{_capital(culprit.name)} is out of date: {why}. {first} was not run for you, "
            f"because {obstacle}. Run it, or press Run in: %oryx cells"
        )


def _built_on(standing: Standing, cell: Cell) -> Cell | None:
    """A cell above that ran again over what this one had already changed in place."""
    above = standing.upstream(standing.inputs(cell))
    return next((each for each in above if each.twice & each.mutates & cell.mutates), None)


def _failure(standing: Standing, cell: Cell) -> str:
    text = f"{_capital(cell.name)} had to run again, and raised {cell.error}."
    if each := next(filter(standing.mark, standing.upstream(standing.inputs(cell))), None):
        how = "To rebuild that, press Run in: %oryx cells"
        return f"{text} The cause may be {each.name}: {standing.mark(each)}. {how}"
    return text


def _warn(text: str) -> None:
    warnings.warn_explicit(text, UserWarning, "oryxnb", 0)  # no line of ours is at fault


def _culprit(standing: Standing, cells: list[Cell]) -> Cell:
    return next((cell for cell in cells if standing.causes(cell)), cells[-1])


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
