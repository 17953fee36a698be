"""A notebook's file as steps, and which of them some tasks need. Nothing is run here.

A step is a cell. From its first use of a workflow on, a cell is a step for each statement, so that defining
the tasks at its top doesn't also run or reset them.
"""

from __future__ import annotations

import ast
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

from oryxnb.cells import Reading, reading_of
from oryxnb.cells.known_calls import OF_WORKFLOWS
from oryxnb.cells.needs import Needs
from oryxnb.cells.setup import chain_of
from oryxnb.errors import OryxError, suggest

_MAKES_A_TARGET = {"Workflow", "WorkflowMulti", "task", "import_dataset", "get_dataset"}
_USES_A_WORKFLOW = OF_WORKFLOWS - {"load", "start", "wait", "status", "history"}


class Step(NamedTuple):
    cell: int  # counted from 1, among all of the notebook's cells
    source: str
    code: str  # with magics spelled as Python
    is_setup: bool  # its cell is tagged `setup`


def read_cells(path: str) -> list[dict[str, Any]]:
    try:
        with open(path, encoding="utf-8") as file:
            return list(json.load(file)["cells"])
    except OSError as error:
        raise OryxError(f"Can't read {path}: {error.strerror}. Give the path of a notebook.") from None
    except (ValueError, KeyError, TypeError):
        raise OryxError(f"{path} is not a notebook that Jupyter 4 or later saved. Save it again.") from None


class Steps:
    def __init__(self, path: str, given: Iterable[str] = ()) -> None:
        self.name, transformer = os.path.basename(path), TransformerManager()
        cells = [
            Step(number, source, transformer.transform_cell(source), "setup" in tags)
            for number, cell in enumerate(read_cells(path), 1)
            for source, tags in [("".join(cell.get("source", "")), cell.get("metadata", {}).get("tags", ()))]
            if cell.get("cell_type") == "code" and source.strip() and "explore" not in tags
        ]
        read = {cell: reading_of(cell.code) for cell in cells}  # held, so that each is parsed only once
        self._broken = [cell for cell in cells if not read[cell].body and not _parses(cell.code)]
        self.steps = [step for cell in cells if cell not in self._broken for step in _split(cell)]
        self._readings = [(reading_of(step.code), step.cell) for step in self.steps]
        self._folder, self._given = os.path.dirname(os.path.abspath(path)), list(given)
        self.needs = Needs(self._readings, self._folder, self._given)
        nodes = [node for reading, _ in self._readings for node in reading.nodes]
        self.targets = sorted({*self.needs.tasks, *_assigned(nodes, _MAKES_A_TARGET)})

    def end_at_last_run(self, names: Sequence[str], may_guess: bool = False) -> list[str]:
        """Drop the steps below the notebook's own last run of these names, which that run never saw.

        Gives a note on each that would have changed a result. Where one can't be dropped, that is an error,
        unless the command `may_guess`.
        """
        runs = {name: self.needs.last_run(name) for name in names}
        ends = [run.step if run and run.is_final else len(self.steps) for run in runs.values()]
        end, notes = max(ends, default=len(self.steps)), {}
        for name, run in runs.items():
            for at, changed in run.changes.items() if run else ():
                if not run or (step := self.steps[at]).is_setup:
                    continue
                fact = (
                    f"Cell {step.cell} of {self.name} changes {changed}, which {name} reads, "
                    f"below the run in cell {self.steps[run.step].cell}."
                )
                if at > end:
                    notes[step.cell] = f"{fact} It was left out. To use it, give it the tag `setup`."
                    continue
                notes[step.cell] = f"{fact} Tag it `explore` to leave it out, or `setup` to use it."
                if not may_guess:
                    raise OryxError(notes[step.cell])
        kept = [at for at, step in enumerate(self.steps) if at <= end or step.is_setup]
        if len(kept) < len(self.steps):
            self.steps, self._readings = [self.steps[at] for at in kept], [self._readings[at] for at in kept]
            self.needs = Needs(self._readings, self._folder, self._given)
        return list(notes.values())

    def needed_for(
        self, names: Sequence[str], ran: Sequence[bool] = (), namespace: dict[str, Any] | None = None
    ) -> list[int]:
        """The steps that may be needed to define these names as they are after the last step."""
        tagged = [at for at, step in enumerate(self.steps) if step.is_setup]
        chosen = sorted(self.needs.to_run(names, ran, namespace or {}, tagged))
        if self._broken:
            self._check_broken(set(names).union(*(re.findall(r"\w+", self.steps[at].code) for at in chosen)))
        return chosen

    def _check_broken(self, wanted: set[str]) -> None:
        """A cell that is not Python can't be read, and may be the newest definition of what is wanted."""
        for cell in self._broken:
            defined = re.findall(r"(?m)^(?:async def |def |class )(\w+)|^(\w+) *=", cell.code)
            if names := wanted.intersection(map("".join, defined)):
                raise OryxError(
                    f"Cell {cell.cell} of {self.name} defines {min(names)}, and has a syntax error. Fix it."
                )

    def check_known(self, name: str) -> None:
        self._check_broken({name})
        binds = {each for reading, _ in self._readings for each in reading.binds}
        imports = any("'oryx', 'import" in step.code for step in self.steps)
        if name not in binds.union(self.targets) and "*" not in binds and not imports:
            raise OryxError(
                f"{self.name} has no task or workflow called {name!r}.{suggest(name, self.targets)}"
            )


def check_script(path: str, names: Sequence[str]) -> None:
    """Refuse a script that has run its tasks, and then changed what they read."""
    body = ast.parse(Path(path).read_bytes()).body
    needs = Needs([(Reading([each]), each.lineno) for each in body], os.path.dirname(path), ())
    for name in names or sorted(needs.tasks):
        if (run := needs.last_run(name)) and run.changes:
            at, changed = min(run.changes.items())
            raise OryxError(
                f"Line {body[at].lineno} of {os.path.basename(path)} changes {changed}, which {name} reads, "
                f'below the run on line {body[run.step].lineno}. Put both under `if __name__ == "__main__":`.'
            )


def _uses_a_workflow(reading: Reading) -> bool:
    commands = [texts[0].split()[:1] for name, texts in reading.magics if name == "oryx" and not texts[1:]]
    is_a_command = any(each not in (["import"], ["on"], ["off"]) for each in commands)
    return is_a_command or not _USES_A_WORKFLOW.isdisjoint(reading.mentions)


def _split(cell: Step) -> list[Step]:
    reading = reading_of(cell.code)
    if cell.is_setup or not _uses_a_workflow(reading):
        return [cell]
    code = cell.code if reading.body is reading.written else "\n".join(map(ast.unparse, reading.body))
    body = reading_of(code).written
    first = next((at for at, each in enumerate(body) if _uses_a_workflow(Reading([each]))), len(body))
    texts = [_text(code, part) for part in [body[:first], *([each] for each in body[first:])]]
    return [cell._replace(source=text, code=text) for text in texts if text]


def _parses(code: str) -> bool:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError):
        return False
    return True


def _assigned(nodes: Iterable[ast.AST], makers: set[str]) -> Iterator[str]:
    """The names that are given what one of these functions returns."""
    for node in nodes:
        match node:
            case ast.Assign(targets, ast.Call(function)) if makers.intersection(chain_of(function)[-1:]):
                yield from (each.id for each in targets if isinstance(each, ast.Name))


def _text(code: str, statements: list[ast.stmt]) -> str:
    """Their own lines where they have them, so that a traceback and a diff show what was typed."""
    if not statements:
        return ""
    first = min(each.lineno for each in [statements[0], *getattr(statements[0], "decorator_list", ())])
    text = "\n" * (first - 1) + "\n".join(code.split("\n")[first - 1 : statements[-1].end_lineno])
    is_just_those = len(reading_of(text).written) == len(statements)
    return text if is_just_those else "\n".join(map(ast.unparse, statements))
