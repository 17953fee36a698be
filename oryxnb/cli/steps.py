"""A notebook's file as steps, and which of them some tasks need. Nothing is run here.

A step is a cell. From its first use of a workflow on, a cell is a step for each statement, so that defining
the tasks at its top doesn't also run or reset them.
"""

from __future__ import annotations

import ast
import json
import keyword
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from typing import Any, NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

from oryxnb.cells import cells_needed, reading_of
from oryxnb.cells.reading import magic_in
from oryxnb.cells.setup import chain_of
from oryxnb.errors import OryxError, suggest

_RUNS = {"run", "start", "runLoad", "runIt", "runIterConcat"}
_MAKES_A_FLOW = {"Workflow", "WorkflowMulti"}
_MAKES_A_TARGET = {*_MAKES_A_FLOW, "task", "import_dataset", "get_dataset"}
_OF_WORKFLOWS = {*_MAKES_A_FLOW, *_RUNS - {"run", "start"}, "outputLoad", "accept_code", "taskflow_upstream"}
_OF_WORKFLOWS |= {"invalidate_upstream", "invalidate_downstream"}
_SETS_UP = {"cd", "env", "set_env", "run", "load_ext", "reload_ext"}
_WRITER = re.compile(r"to_\w+|write\w*|sink_\w+|save\w*|dump|urlretrieve|download\w*|copy\w*|move|open")
_WORD = re.compile(r"(?<![.\w])[^\W\d]\w*")
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef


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


def _oryx_words(node: ast.AST) -> tuple[list[str], str] | None:
    """The words of a `%oryx` line, and the cell under it."""
    name, texts = magic_in(node) or ("", [])
    return (
        (texts[0].split() or ["task" if texts[1:] else "show"], "".join(texts[1:]))
        if name == "oryx"
        else None
    )


class _Inert(ast.NodeTransformer):
    """A bare call may change what it is called on, but `flow.reset(raw)` changes neither name's value."""

    def __init__(self, of_workflows: set[str]) -> None:
        self._of_workflows = of_workflows

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        chain = chain_of(node.value)
        is_inert = self._of_workflows.intersection(chain) or (
            chain[1:] == ["reset"] and _is_made_here(node.value)
        )
        if not is_inert or {"set_default", "attach_flow", "params"}.intersection(chain):
            return node
        return ast.copy_location(ast.Assign([ast.Name("__unused", ast.Store())], node.value), node)


def _is_made_here(call: ast.expr) -> bool:
    """As in `Load(2024).reset()`."""
    return isinstance(getattr(getattr(call, "func", None), "value", None), ast.Call)


class Steps:
    def __init__(self, path: str) -> None:
        self._name, transformer = os.path.basename(path), TransformerManager()
        cells = [
            Step(number, source, transformer.transform_cell(source), "setup" in tags)
            for number, cell in enumerate(read_cells(path), 1)
            for source, tags in [("".join(cell.get("source", "")), cell.get("metadata", {}).get("tags", ()))]
            if cell.get("cell_type") == "code" and source.strip()
        ]
        self._broken = [cell for cell in cells if not _parses(cell.code)]
        statements = [statement for cell in cells for statement in reading_of(cell.code).nodes]
        self._task_decorators = {"task"} | {
            each.asname or "" for each in statements if isinstance(each, ast.alias) and each.name == "task"
        }
        self._flows = set(_assigned(statements, _MAKES_A_FLOW))
        loops = [each.target for each in statements if isinstance(each, ast.For)]
        self._counters = {each.id for each in loops if isinstance(each, ast.Name)}  # no argument means these
        self.steps = [step for cell in cells for step in self._split(cell)]
        self._defined = [dict(self._tasks_in(step)) for step in self.steps]
        self._tasks = {name for defined in self._defined for name in defined}
        self.targets = sorted({*self._tasks, *_assigned(statements, _MAKES_A_TARGET)})

    def _uses_a_workflow(self, statement: ast.stmt) -> bool:
        for node in reading_of(ast.unparse(statement)).nodes:
            if words := _oryx_words(node):
                return words[0][0] not in ("task", "sql", "import", "on", "off")
            chain = chain_of(node) if isinstance(node, ast.Name | ast.Attribute) else []
            if (self._flows | _OF_WORKFLOWS).intersection(chain) or chain[1:] in (["run"], ["reset"]):
                return chain[0] != "subprocess"
        return False

    def _split(self, cell: Step) -> list[Step]:
        body = reading_of(cell.code).written
        first = next((at for at, each in enumerate(body) if self._uses_a_workflow(each)), len(body))
        if first == len(body) or cell.is_setup:
            return [cell]
        parts = [body[:first], *([each] for each in body[first:])]
        return [
            cell._replace(source=text, code=text)
            for text in (_text(cell.code, part) for part in parts)
            if text
        ]

    def _tasks_in(self, step: Step) -> Iterator[tuple[str, set[str]]]:
        """Each name that may be a task's, and the names that it looks up once it is planned."""
        reading = reading_of(step.code)
        for node in reading.nodes:
            words, cell = _oryx_words(node) or ([""], "")
            if words[0] in ("task", "sql") and words[1:] and words[1].isidentifier():
                yield words[1], set(_WORD.findall(cell)) - {words[1], *keyword.kwlist}
            elif isinstance(node, ast.ClassDef) and node.bases:
                yield node.name, reading.later.get(node.name, set())
            elif isinstance(node, _DEFINITIONS):
                decorators = {name for each in node.decorator_list for name in chain_of(each)[-1:]}
                if not decorators.isdisjoint(self._task_decorators):
                    yield (
                        node.name,
                        reading.later.get(node.name, set()) | _possible_inputs(node) - self._counters,
                    )

    def _wish(self, name: str) -> str:
        """A task keeps its name after `raw = %oryx load raw`, so its definition is wished for apart."""
        return f"__task_{name}" if name in self._tasks else name

    def _meaning(self, at: int) -> str:
        """A step's code, and more that says what its text alone does not."""
        reading = reading_of(self.steps[at].code)
        tree = ast.parse(reading.text)
        lines = [ast.unparse(_Inert(self._flows | _OF_WORKFLOWS).visit(tree)), f"__step_{at} = None"]
        for name, later in self._defined[at].items():
            names = ", ".join(map(self._wish, later)) or "pass"
            lines += [f"def {name}(): {names}", f"def __task_{name}(): {names}"]
        for node in reading.nodes:
            words = (_oryx_words(node) or ([""], ""))[0]
            if isinstance(node, _DEFINITIONS) and (inputs := _possible_inputs(node) & self._tasks):
                lines.append(f"def {node.name}(): {', '.join(map(self._wish, inputs))}")  # as in task(fit)
            elif words[0] not in ("", "task", "sql"):
                named = set(_WORD.findall(" ".join(words[1:]))) or self.targets * (words[0] == "run")
                lines += [self._wish(name) for name in named if not keyword.iskeyword(name)]
        return "\n".join(lines)

    def _is_always_needed(self, step: Step) -> bool:
        """It sets up the session, imports a dataset, or says where results are kept."""
        reading = reading_of(step.code)
        commands = {(_oryx_words(node) or ([""], ""))[0][0] for node in reading.nodes}
        has_a_store = any(
            isinstance(node, ast.Assign)
            and isinstance(call := node.value, ast.Call)
            and _MAKES_A_FLOW.intersection(chain_of(call.func)[-1:])
            and (call.args[2:] or {each.arg for each in call.keywords} & {"path", "env"})
            for node in reading.nodes
        )
        magics = {name for name, _ in reading.magics}
        return step.is_setup or has_a_store or bool(magics & _SETS_UP or commands & {"on", "off", "import"})

    def needed_for(self, names: Iterable[str]) -> list[Step]:
        """The steps to run, in order, to define these names as the notebook does by its end."""
        readings = [reading_of(step.code) for step in self.steps]
        meanings = list(map(self._meaning, range(len(self.steps))))
        wishes = {f"__step_{at}" for at, step in enumerate(self.steps) if self._is_always_needed(step)}
        wishes.update(map(self._wish, names))
        while True:
            chosen = cells_needed(meanings, wishes)
            self._check_broken(set(names).union(*(_words_in(readings[at].written) for at in chosen)))
            if not (more := {f"__step_{at}" for at in self._behind(chosen)} - wishes):
                return [self.steps[at] for at in chosen]
            wishes |= more

    def _behind(self, chosen: list[int]) -> Iterator[int]:
        """The steps that these need, though no name leads there."""
        readings = [reading_of(step.code) for step in self.steps]
        spelled = set().union(*(_words_in(readings[at].written) for at in chosen))
        last_load = max((at for at in chosen if "outputLoad" in " ".join(readings[at].mentions)), default=-1)
        cells = {self.steps[at].cell for at in chosen}
        for at, (step, reading) in enumerate(zip(self.steps, readings, strict=True)):
            uses_a_workflow = any(map(self._uses_a_workflow, reading.written))
            is_first = at == 0 or self.steps[at - 1].cell != step.cell
            runs = not _RUNS.isdisjoint(reading.mentions) or "'oryx', 'run" in step.code
            if uses_a_workflow:
                yield from [at] * (runs and at < last_load)
            elif (is_first and step.cell in cells) or self._writes_any(step, spelled):
                yield at

    def _writes_any(self, step: Step, spelled: set[str]) -> bool:
        """The file may be named by a variable, and read by a pattern."""
        written = set(_files_written(step.code))
        for each in (
            [reading_of(above.code) for above in self.steps[: self.steps.index(step)]] if written else ()
        ):
            if each.binds & written:
                written.update(word for word in _words_in(each.written) if "." in word)
        return any(fnmatch(name, word) for name in written for word in spelled)

    def _check_broken(self, wanted: set[str]) -> None:
        """A cell that is not Python can't be read, and may be the newest definition of what is wanted."""
        for cell in self._broken:
            defined = re.findall(r"(?m)^(?:async def |def |class )(\w+)|^(\w+) *=", cell.code)
            if names := wanted.intersection(map("".join, defined)):
                raise OryxError(
                    f"Cell {cell.cell} of {self._name} defines {min(names)}, and has a syntax error. Fix it."
                )

    def check_known(self, name: str) -> None:
        self._check_broken({name})
        binds = {each for step in self.steps for each in reading_of(step.code).binds}
        imports = any("'oryx', 'import" in step.code for step in self.steps)
        if name not in binds.union(self.targets) and "*" not in binds and not imports:
            raise OryxError(
                f"{self._name} has no task or workflow called {name!r}.{suggest(name, self.targets)}"
            )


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


def _possible_inputs(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
    """The arguments with no default, or with None."""
    given = function.args
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    pairs = zip([*given.args, *given.kwonlyargs], defaults, strict=False)
    return {each.arg for each, default in pairs if default is None or ast.unparse(default) == "None"}


def _words_in(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables, and the texts that look like files' names."""
    found = [each for node in nodes for each in ast.walk(node)]
    texts = " ".join(
        each.value for each in found if isinstance(each, ast.Constant) and isinstance(each.value, str)
    )
    return {each.id for each in found if isinstance(each, ast.Name)}.union(re.findall(r"[\w*-]+\.\w+", texts))


def _files_written(code: str) -> Iterator[str]:
    """How a step spells the files that it may write: by name, or by a variable."""
    for node in reading_of(code).nodes:
        if (magic := magic_in(node)) and magic[0] in ("!", "writefile"):
            yield from re.findall(r"[\w-]+\.\w+", magic[1][0] if magic[1] else "")
        elif isinstance(node, ast.Call) and _WRITER.fullmatch(name := "".join(chain_of(node.func)[-1:])):
            modes = [
                getattr(each, "value", "") for each in [*node.args[1:], *(k.value for k in node.keywords)]
            ]
            if name == "open" and not any(str(mode)[:1] in ("w", "a", "x") for mode in modes):
                continue
            places = [node.func] if name in ("write_text", "write_bytes") else node.args[:2]
            calls = [each for place in places for each in ast.walk(place) if isinstance(each, ast.Call)]
            yield from _words_in(places) - {getattr(each.func, "id", "") for each in calls}
