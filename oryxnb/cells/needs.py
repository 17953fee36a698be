"""Which steps of a notebook to run for some names.

A step is left out if it changes nothing in the kernel, and no code that runs uses what it binds or could read
what it writes. Whether its values are plain is known only once the steps above have run, so the question is
asked again before each step.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from oryxnb.cells.known_calls import DRAWING, DRAWS, RUNS, WIRING, KnownCalls, changed_in, is_plain
from oryxnb.cells.outside import LIBRARIES, words_in
from oryxnb.cells.reading import Reading, reading_of
from oryxnb.cells.setup import chain_of
from oryxnb.fingerprint.scopes import global_names

# What steps share, other than variables. No variable can have these names.
_RESULTS, _EFFECTS, _RANDOM = "<results>", "<effects of tasks>", "<random>"
_EVERY_NAME, _TASK, _FORCED = "<every name>", "<task> ", "<forced>"
_FORCES = re.compile(r"forced\w*|reset")
_FINDS_ANY_NAME = {"exec", "eval", "globals", "locals", "vars", "user_ns", "__main__", "modules", "f_globals"}
_IN_PLACE = {"clear", "fit", "insert", "pop", "remove", "reverse", "set_params", "sort", "update"}
_SEEDS = re.compile(r"(?i)seed|set_?state")
_WORD = re.compile(r"(?<![.\w])[^\W\d]\w*")
_NAMES_IN_TEXT = re.compile(r"(?i)(?:@|\bfrom\s+|\bjoin\s+)([a-z_]\w*)")
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


class _Code:
    """What a step says, or what a definition says for when it is called."""

    def __init__(self, nodes: Sequence[ast.AST], reads: Iterable[str], known: KnownCalls) -> None:
        self.reads = set(reads)
        self.calls = {known.name_of(node.func) for node in nodes if isinstance(node, ast.Call)}
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and type(node.value) is str]
        self.files = {text for text in texts if re.fullmatch(r"\S*\w[./]\w\S*", text)}
        for text in texts:  # a query or a formula finds variables by name
            self.reads.update(
                (_WORD if "~" in text or "eval" in self.calls else _NAMES_IN_TEXT).findall(text)
            )
        words = {getattr(n, "id", None) or getattr(n, "name", None) or getattr(n, "attr", "") for n in nodes}
        if "dir" in words and any(isinstance(n, ast.Call) and ast.unparse(n) == "dir()" for n in nodes):
            self.reads.add(_EVERY_NAME)
        if (words - {"eval"} | self.reads) & _FINDS_ANY_NAME:  # a model's eval() is not Python's
            self.reads.add(_EVERY_NAME)
        if any(isinstance(node, ast.keyword) and _FORCES.fullmatch(str(node.arg)) for node in nodes):
            self.calls.add(_FORCED)
        self.is_harmless = True
        self.is_a_check = (
            any(isinstance(node, ast.Assert | ast.Raise) for node in nodes) or "exit" in self.calls
        )
        self.writes, self.readable = known.outside.effects(nodes).places, known.outside.readable(nodes)


class _Step(_Code):
    def __init__(self, reading: Reading, cell: int, known: KnownCalls) -> None:
        super().__init__(reading.nodes, reading.reads | reading.called, known)
        self.cell, self.replaces = cell, reading.surely_binds
        self.changes, self.only_saved = changed_in(reading.nodes), _only_saved(reading.nodes, known)
        self.is_harmless = known.is_harmless(reading.nodes) and self.changes <= known.own
        self.in_place = {
            "".join(chain_of(node.func)[:1])
            for node in reading.nodes
            if isinstance(node, ast.Call)
            and (
                known.name_of(node.func) in _IN_PLACE or any(each.arg == "inplace" for each in node.keywords)
            )
        }
        self.holds_code = any(isinstance(node, ast.Lambda | ast.GeneratorExp) for node in reading.nodes)
        self.holds_code |= _EVERY_NAME in self.reads
        self.functions: list[tuple[str, _Code]] = []
        self.tasks: dict[str, _Code] = {}
        for node in reading.nodes:
            if isinstance(node, _FUNCTIONS | ast.ClassDef):
                self._define(node, known)
        for name, texts in reading.magics:
            self._read_magic(name, texts, known)
        self.variables = {*reading.binds, *self.tasks}
        self.binds = self.variables | {_TASK + name for name in self.tasks}

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, known: KnownCalls) -> None:
        body = _Code(list(ast.walk(node)), global_names(node, ()), known)
        body.is_harmless = known.is_harmless_to_call(node)
        for inner in ast.walk(node):  # any function may be made a task, whose arguments name its inputs
            body.reads |= {_TASK + name for name in _possible_inputs(inner)}
        if not known.is_harmless([node]):  # a decorator or a base class may keep it, or call it
            self.reads.add(node.name)
        if known.is_task(node):
            self.tasks[node.name] = body
        else:
            body.is_harmless &= not isinstance(node, ast.ClassDef)  # its objects are no plain values
            self.functions.append((node.name, body))

    def _read_magic(self, name: str, texts: list[str], known: KnownCalls) -> None:
        words = set(_WORD.findall(" ".join(texts)))
        command, *rest = (texts[0].split() or ["task" if texts[1:] else ""]) if name == "oryx" else [""]
        if command in ("task", "sql") and rest:
            self.tasks[rest[0]] = _Code([], {_TASK + word for word in words - {rest[0]}}, known)
            body = reading_of("".join(texts[1:])).written
            self.tasks[rest[0]].readable = known.outside.readable([n for e in body for n in ast.walk(e)])
        elif name == "oryx":
            self.reads |= {_TASK + word for word in words} | ({_TASK} if words == {"run"} else set())
            self.calls |= {"run", command} if command in ("run", "load") else set()
            self.calls |= {_FORCED} if "--force" in rest else set()
        elif name not in ("load_ext", "matplotlib", "time"):
            shares_names = name == "run" and re.search(r"-i\b|\.ipy", " ".join(texts))
            self.reads |= words | ({_EVERY_NAME} if shares_names else set())
            self.holds_code |= name != "!"


def _only_saved(nodes: Sequence[ast.AST], known: KnownCalls) -> set[str]:
    """The variables that are only given to `dump`, or only name a file to write. Neither changes them."""
    dumps = [node for node in nodes if isinstance(node, ast.Call) and known.name_of(node.func) == "dump"]
    given = known.outside.effects(nodes).names.union(*(call.args[:1] for call in dumps))
    saved = {each for each in given if isinstance(each, ast.Name)}
    return {each.id for each in saved} - {n.id for n in nodes if isinstance(n, ast.Name) and n not in saved}


def _possible_inputs(function: ast.AST) -> set[str]:
    """The arguments with no default, or with None."""
    if not isinstance(function, _FUNCTIONS):
        return set()
    given = function.args
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    pairs = zip([*given.args, *given.kwonlyargs], defaults, strict=False)
    return {each.arg for each, default in pairs if default is None or ast.unparse(default) == "None"} - {
        "self"
    }


class LastRun(NamedTuple):
    step: int
    is_final: bool  # it surely ran the target, and as the notebook last defines it
    changes: dict[int, str]  # the steps below it that change a global which the target reads, and its name


class Needs:
    """Each step is a reading, and the number of its cell. `given` has the command line's words."""

    def __init__(self, readings: Sequence[tuple[Reading, int]], folder: str, given: Iterable[str]) -> None:
        nodes = [node for reading, _ in readings for node in reading.nodes]
        self._known = known = KnownCalls(nodes, folder)
        self._given = set[str]().union(*map(words_in, given))
        self._steps = steps = [_Step(reading, cell, known) for reading, cell in readings]
        self.tasks = {name for step in steps for name in step.tasks}
        self._imports = known.imports
        self._foreign = {name for name in known.imports if not known.is_known(name)}
        self._made_of_tasks = set(self.tasks)  # as a workflow is, or a task under a second name
        for step in steps:
            if (step.calls & WIRING or step.reads & self._made_of_tasks) and not _uses_results(step):
                self._made_of_tasks |= step.binds
        self._bodies: dict[str, list[_Code]] = {}
        functions = [each for step in steps for each in step.functions]
        for name, body in functions + [t for step in steps for t in step.tasks.items()]:
            for key in (name, _TASK + name):
                self._bodies.setdefault(key, []).append(body)
        self._risky = {name for name, body in functions if not body.is_harmless}
        self._helpers = {name for name, _ in functions} - self._risky
        bodies = [body for each in self._bodies.values() for body in each]
        for code in [*steps, *bodies]:
            code.reads = set(self._meant(code.reads))
        is_seeded = any(_SEEDS.search(name) for code in [*steps, *bodies] for name in code.calls) or any(
            known.imports[name][0] not in LIBRARIES for name in self._foreign
        )
        for step in steps:
            self._follow_calls(step, is_seeded)
        self._reports = set(self._find_reports())

    def _meant(self, names: Iterable[str]) -> Iterator[str]:
        """A task keeps its name after `raw = %oryx load raw`, so its definition has a name of its own."""
        for name in names:
            plain = name.removeprefix(_TASK)
            if name == _TASK:
                yield from (_TASK + each for each in self.tasks)
            elif plain in self.tasks:
                yield from (name, _TASK + plain)
            elif name == plain or plain in self._made_of_tasks:
                yield plain

    def _reached(self, names: Iterable[str], skip: Collection[str] = ()) -> tuple[set[str], list[_Code]]:
        """The globals that the definitions behind these names may read, and those definitions."""
        pending, found, bodies = list(names), set[str](), list[_Code]()
        for name in pending:
            for body in () if name.removeprefix(_TASK) in skip else self._bodies.get(name, ()):
                pending += body.reads - found
                found |= body.reads
                bodies.append(body)
        return found, bodies

    def _follow_calls(self, step: _Step, is_seeded: bool) -> None:
        """Take on what its helpers do, and what it shares with other steps other than variables."""
        found, bodies = self._reached(step.reads, skip=self.tasks)
        step.reads |= found
        step.calls = step.calls.union(*(body.calls for body in bodies))
        step.writes = step.writes.union(*(body.writes for body in bodies))
        step.only_saved -= found
        step.is_a_check |= any(body.is_a_check for body in bodies)
        step.is_harmless &= self._risky.isdisjoint(step.reads) and _EVERY_NAME not in step.reads
        is_open = bool(step.calls) and not step.is_harmless
        if step.calls & RUNS:
            step.binds.add(_RESULTS)
        if any(name.startswith("outputLoad") for name in step.calls):
            step.reads.add(_RESULTS)
        if is_seeded and (is_open or step.calls & DRAWS):
            step.binds.add(_RANDOM)
            step.reads.add(_RANDOM)
        if step.calls & DRAWING:
            step.binds.add(f"<figure {step.cell}>")
        if is_open or step.writes:
            step.reads.add(f"<figure {step.cell}>")
        # A run of tasks that may write files or change globals is needed by whatever may read those.
        if step.calls & RUNS and self._may_have_effects(step):
            step.binds.add(_EFFECTS)
        if is_open or step.writes or any(name.startswith(("read", "open", "exists")) for name in step.calls):
            step.reads.add(_EFFECTS)

    def _may_have_effects(self, step: _Step) -> bool:
        """Of the tasks behind its names, and behind those that they were made from."""
        names = set(step.reads)
        for above in reversed(self._steps[: self._steps.index(step)]):
            names |= above.reads if above.variables & names else set()
        found, bodies = self._reached(names)
        return bool((names | found) & self._foreign) or any(b.writes or not b.is_harmless for b in bodies)

    def _find_reports(self) -> Iterator[int]:
        """The steps that use results after the last task was defined and run. No task saw what they do."""
        ends = [
            at + bool(step.tasks) for at, step in enumerate(self._steps) if step.tasks or step.calls & RUNS
        ]
        derived = {_RESULTS}
        for at, step in enumerate(self._steps):
            if step.reads & derived or _uses_results(step):
                derived |= step.binds - {_RANDOM, _EFFECTS} - self._imports.keys()
                yield from [at] * (at >= max(ends, default=len(self._steps)) and step.changes <= derived)

    def _wishes(self, names: Iterable[str]) -> set[str]:
        return set(self._meant(_TASK + name if name in self.tasks else name for name in names))

    def _made_from(self, names: Iterable[str], end: int, through: Container[str] | None = None) -> set[str]:
        """These names before a step, and all that went into them, or only into those of `through`."""
        found, open_names = set(names), set(names)
        for step in reversed(self._steps[:end]):
            made = (step.variables | step.changes) & open_names
            if any(through is None or name in through for name in made):
                open_names = (open_names - step.replaces) | step.reads
                found |= step.reads
        return found

    def _tasks_behind(self, names: Iterable[str], end: int) -> tuple[set[str], set[str]]:
        """The tasks and workflows that these names lead to, and the other globals that they read."""
        wired = self._made_from(names, end, self._made_of_tasks)
        read = self._reached(name for name in wired if name.startswith(_TASK))[0]
        tasks = {name for name in wired | read if name.startswith(_TASK) or name in self._made_of_tasks}
        return tasks, read - tasks - self._imports.keys()

    def _checks_for(self, wishes: set[str]) -> Iterator[int]:
        """The steps that may stop the notebook over a value or a file that these use, and need no result."""
        checks = [(at, step) for at, step in enumerate(self._steps) if step.is_a_check]
        if not checks:
            return
        found, bodies = self._reached(wishes | self._tasks_behind(wishes, len(self._steps))[0])
        values = (
            set[str]().union(*(step.variables for step in self._steps))
            - self._imports.keys()
            - self._bodies.keys()
        )
        used = self._made_from(found | wishes, len(self._steps)) & values
        files = set[str]().union(*(body.files for body in bodies))
        for at, step in checks:
            sources = self._made_from(step.reads, at)
            named = step.files.union(
                *(above.files for above in self._steps[:at] if above.variables & sources & values)
            )
            if (sources & used or named & files) and sources.isdisjoint({_RESULTS, *self._made_of_tasks}):
                yield at

    def last_run(self, name: str) -> LastRun | None:
        """The notebook's own last run of a task or a workflow, if it may have one."""
        wishes = self._wishes([name])
        for at, step in reversed(list(enumerate(self._steps))):
            if not step.calls & RUNS or wishes.isdisjoint(self._tasks_behind(step.reads, at)[0]):
                continue
            tasks, read = self._tasks_behind(wishes, len(self._steps))
            below = list(enumerate(self._steps))[at + 1 :]
            bound = set[str]().union(*(above.variables for above in self._steps[: at + 1]))
            if any(each.variables & (read - bound) for _, each in below):
                return None  # it could not have run yet
            changes = {
                n: min(names)
                for n, each in below
                if not each.tasks and (names := (each.variables | each.changes | each.in_place) & read)
            }
            named = {each for each in step.reads if each.startswith(_TASK)}  # as in flow.run(raw)
            is_meant = not named or not wishes.isdisjoint(self._tasks_behind(named, at)[0])
            anew = {each for each in tasks if each.startswith(_TASK)} | wishes - self.tasks
            return LastRun(at, is_meant and not any(each.binds & anew for _, each in below), changes)
        return None

    def to_run(
        self,
        names: Iterable[str],
        ran: Sequence[bool],
        namespace: dict[str, Any],
        always: Collection[int] = (),
    ) -> set[int]:
        """The steps to run, as far as is known. `ran` says of each step so far whether it did."""
        wishes = self._wishes(names)
        real = set(namespace)
        for step, has_run in zip(self._steps, ran, strict=False):
            real = real | step.binds if has_run else real - step.replaces
        read = set().union(*(step.reads for step in self._steps[len(ran) :]))
        unsure = {name for name in real & read & namespace.keys() if not self._is_plain(name, namespace)}
        chosen = {*always, *self._checks_for(wishes), *(at for at, has_run in enumerate(ran) if has_run)}
        while True:
            before, steps = len(chosen), [self._steps[at] for at in chosen]
            # A function may be called at any time, by whoever holds it.
            lasting, bodies = self._reached(wishes.union(*(step.reads for step in steps)))
            lasting = lasting.union(*(step.reads for step in steps if step.holds_code))
            reports = self._reports_apart_from(lasting | wishes - self._made_of_tasks, bodies)
            chosen.update(self._writing_for([*steps, *bodies]) - reports)
            chosen.update(self._in_doubt(chosen, reports, len(ran), set(real), set(unsure)))
            chosen.update(self._behind(chosen, wishes, lasting))
            if len(chosen) == before:
                return chosen

    def _writing_for(self, running: list[_Code]) -> set[int]:
        """The steps that write what this code could read, or make the folder that it writes in."""
        patterns = self._given.union(*(code.readable for code in running))
        folders = {folder for code in running for place in code.writes for folder in Path(place).parents}
        return {
            at
            for at, step in enumerate(self._steps)
            if self._known.outside.overlap(step.writes, patterns) or folders & {*map(Path, step.writes)}
        }

    def _reports_apart_from(self, names: set[str], bodies: list[_Code]) -> set[int]:
        """Those that name no file that these definitions do, and no value that they may hold."""
        files, held = set[str]().union(*(body.files for body in bodies)), set[str]()
        for at, step in enumerate(self._steps if self._reports else ()):
            made = step.variables if step.reads & held and at not in self._reports else step.variables & names
            held |= made - self._imports.keys() - self.tasks
        return {
            at for at in self._reports if not (self._steps[at].reads & held or self._steps[at].files & files)
        }

    def _is_plain(self, name: str, namespace: dict[str, Any]) -> bool:
        is_ipythons = name in ("get_ipython", "display", "In", "Out", "exit", "quit", "open")
        return is_ipythons or is_plain(namespace[name], namespace, self._helpers)

    def _in_doubt(
        self, chosen: set[int], reports: set[int], first: int, real: set[str], unsure: set[str]
    ) -> Iterator[int]:
        """`real` has the names bound by steps that run, and `unsure` those that may not be plain."""
        for at, step in enumerate(self._steps[first:], first):
            used = step.reads - step.only_saved - self._known.for_outside
            is_unknown = not step.is_harmless or not unsure.isdisjoint(used)
            if at in chosen or (at not in reports and (is_unknown or step.changes & real)):
                yield at
                real |= step.binds
                made = step.variables - self._helpers
                if is_unknown:
                    unsure |= made | step.changes
                elif step.holds_code or not all(map(_makes_a_plain_value, step.calls)):
                    unsure |= (made | step.changes) - self._imports.keys() - step.tasks.keys()
            else:
                real -= step.replaces
                unsure -= step.replaces

    def _behind(self, chosen: set[int], wishes: set[str], lasting: set[str]) -> Iterator[int]:
        """The steps that bind what these read."""
        wanted = wishes | lasting
        for at, step in reversed(list(enumerate(self._steps))):
            may_be_found = _EVERY_NAME in wanted and step.variables and at not in self._reports
            if at in chosen or step.binds & wanted or may_be_found:
                yield at
                wanted = (wanted - step.replaces) | step.reads | lasting

    def must_run(self, at: int) -> bool:
        """Whatever the names and the values."""
        return not self._steps[at].is_harmless and at not in self._reports

    def forces_a_run(self, at: int) -> bool:
        return _FORCED in self._steps[at].calls and bool(self._steps[at].calls & RUNS)

    def reads_from(self, at: int, others: Iterable[int]) -> bool:
        return any(self._steps[each].variables & self._steps[at].reads for each in others)


def _uses_results(step: _Step) -> bool:
    return any(name in RUNS or name.startswith("outputLoad") for name in step.calls)


def _makes_a_plain_value(call: str) -> bool:
    return call in WIRING or call.endswith(("Workflow", "WorkflowMulti", "Parameter"))
