"""What one running cell does outside the notebook's names: files, servers and the shared generators."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from oryxnb.attempts.instructions import TIMES
from oryxnb.cells.looks import Look
from oryxnb.cells.reading import Reading
from oryxnb.cells.setup import chain_of
from oryxnb.engine.written import WRITES
from oryxnb.fingerprint.distributions import third_party
from oryxnb.fingerprint.files import state_of
from oryxnb.fingerprint.usage import usage_of
from oryxnb.fingerprint.values import digest_value
from oryxnb.kernel import kernel
from oryxnb.tracking import duck, servers
from oryxnb.tracking.following import CellRecorder
from oryxnb.tracking.streams import Seeds
from oryxnb.tracking.texts import texts_in

NUMBERS = "the numbers of "
_WRITER = re.compile(
    r"write|sink|dump|export|save|Writer|^File$|^to_(?!numpy|list|dict|frame|datetime|pandas)"
)
_CHANGES_ROWS = re.compile(r"(?i)^append$|\b(insert|update|delete|alter|merge|replace\s+into)\s")
_FRESH_ENTROPY = {"uuid1", "uuid4", "urandom", "SystemRandom", "token_hex", "token_bytes", "token_urlsafe"}
_GENERATORS = {"default_rng", "RandomState", "Random", "SeedSequence", "seed", "PCG64", "MT19937"}
_OWN_DRAWS = {"polars": {"sample", "shuffle"}, "pyarrow": {"random"}}  # from generators that can't be read
_SEED_OPTIONS = {"seed", "initializer", "random_state"}
_MOST_CELLS_OF_PATHS = 32_768  # a larger table is not searched for the names of files
_PROMPTS = {"input", "getpass", "breakpoint", "set_trace"}
_DATABASES = {"sqlite3", "sqlalchemy", "duckdb", "_duckdb"}
_OTHER_PROCESSES = {"subprocess", "ctypes", "pickle", "dbm", "shelve", *servers.POOLS}
_SHELLS = {"!", "sx", "system", "bash", "sh", "script"}
_HARMLESS_MAGICS = {"time", "timeit", "prun", "matplotlib", "load_ext", "config", "oryx", "autoreload"}


def stream_name(module: str) -> str:
    """A shared generator is followed as if it were a variable, under a name that none can have."""
    return NUMBERS + module


class Watched:
    def __init__(self) -> None:
        self.reads: dict[str, str] = {}  # as in a task's record
        self.outside = ""  # in words, what it did that can't be checked again
        self.changed = ""  # and what it changed there that can't be stored
        self.drawn: dict[str, str] = {}  # by module, how its generator stood, if the cell drew from that
        self.left: dict[str, Any] = {}  # by module, the state of a generator that it moved
        self.variables: dict[str, str | None] = {}  # those of the environment that it set, as they were
        self.looked_up: set[str] = set()  # the variables that its queries and formulas named
        self.operators: set[int] = set()  # the ids of those in the flows that it ran
        self.statements: list[str] = []  # that changed the tables of DuckDB's default connection
        self.databases: set[str] = set()  # the files that it opened as such
        self.changes_rows = False  # in those, as against only replacing tables
        self.draws_in_numba = False  # whose generator can't be saved
        self.is_random = self.ran_tasks = self.prompts = self.set_variables = self.loads_code = False

    def after(self, earlier: Watched) -> Watched:
        """Take in what the earlier statements of the same cell did."""
        self.reads, self.outside = earlier.reads | self.reads, earlier.outside or self.outside
        self.drawn = {k: v for k, v in self.drawn.items() if k not in earlier.left} | earlier.drawn
        self.left, self.changed = earlier.left | self.left, earlier.changed or self.changed
        self.variables |= earlier.variables
        self.looked_up |= earlier.looked_up
        self.operators |= earlier.operators
        self.databases |= earlier.databases
        self.changes_rows |= earlier.changes_rows
        self.statements[:0] = earlier.statements
        self.is_random |= earlier.is_random
        self.ran_tasks |= earlier.ran_tasks
        self.prompts |= earlier.prompts
        return self

    @property
    def files(self) -> dict[str, str]:
        """Those that it read, by absolute path: a later cell may change the folder."""
        reads = [(*read.partition(":")[::2], state) for read, state in self.reads.items()]
        found = {}
        for kind, path, state in reads:
            if kind in ("file", "exists", "listing", "times", "database"):
                found[f"{kind}:{os.path.abspath(path)}"] = state
            elif kind in ("pattern", "pattern times", "contents"):  # whose state spells the paths
                found[f"{kind}:{os.path.abspath(path)}"] = state_of(f"{kind}:{os.path.abspath(path)}")
        return found

    @property
    def effect(self) -> str:
        written = [read.partition(":")[2] for read in self.reads if read.startswith(WRITES)]
        effects = [
            self.outside,
            self.changed,
            "it runs or shows tasks" * self.ran_tasks,
            "it asks for input" * self.prompts,
        ]
        return next(filter(None, [*effects, *(f"it writes {path}" for path in written)]), "")

    @property
    def drew(self) -> list[str]:
        return [stream_name(module) for module in self.drawn if module in kernel[Seeds]]

    @property
    def streams(self) -> dict[str, tuple[str, Any]]:
        seeded = self.left.keys() & kernel[Seeds].keys()
        return {
            stream_name(name): (digest_value(self.left[name]), (name, self.left[name])) for name in seeded
        }


class Watch:
    """`values` are those that the cell reaches, each with a look at it."""

    def __init__(self, found: Watched, reading: Reading, values: Iterable[tuple[Any, Look]]) -> None:
        self.found, self._stack = found, ExitStack()
        mentions, texts = set(reading.mentions), list(reading.strings)
        modules = {name.partition(".")[0] for name in reading.imports}
        calls = [node for node in reading.nodes if isinstance(node, ast.Call)]
        sources = [each for each in reading.nodes if isinstance(each, ast.FunctionDef | ast.ClassDef)]
        inner = [node for each in sources if each.name in reading.called for node in ast.walk(each)]
        self._databases: list[str] = []
        for value, look in values:
            self._databases += look.databases
            modules |= look.modules
            texts += texts_in(value) if not look.is_table or value.size <= _MOST_CELLS_OF_PATHS else []
            for function in look.functions:
                usage = usage_of(function.__code__)
                mentions |= usage.mentions
                texts += usage.strings
                modules.update(name.partition(".")[0] for name in usage.imports)
                may_draw = usage.mentions & _GENERATORS.union(*_OWN_DRAWS.values())
                calls += calls_in(usage.source) if may_draw else []
            found.draws_in_numba |= draws_in_numba(look)
        mentions.update(getattr(node, "id", "") or getattr(node, "attr", "") for node in inner)
        texts += [node.value for node in inner if isinstance(node, ast.Constant) and type(node.value) is str]
        calls += [node for node in inner if isinstance(node, ast.Call)]
        self.mentions = mentions
        found.is_random |= not _FRESH_ENTROPY.isdisjoint(mentions) or any(map(_has_no_seed, calls))
        found.is_random |= found.draws_in_numba or any(_draws_on_its_own(call, modules) for call in calls)
        found.prompts |= not _PROMPTS.isdisjoint(mentions)
        magics = [name for name, _ in reading.magics if name not in _HARMLESS_MAGICS]
        for name, lines in reading.magics:
            if name in ("env", "set_env") and (given := re.match(r"\s*(\w+)[=\s]+\S", lines[0])):
                found.variables.setdefault(given[1], os.environ.get(given[1]))
        if magics:
            found.outside = "it starts another program" if magics[0] == "!" else f"it uses %{magics[0]}"
        elif servers.client_among(modules, texts):
            found.outside = "it talks to a server"
        elif modules & _DATABASES:
            found.outside = "it talks to a database"
        goes_round_python = third_party(modules) or modules & _OTHER_PROCESSES or _SHELLS.intersection(magics)
        self._recorder = recorder = CellRecorder(bool(goes_round_python))
        recorder.reads_times = not TIMES.isdisjoint(mentions)
        recorder.writes_files = any(map(_WRITER.search, mentions))
        # A cell often only spells the path of a file that is yet to be written.
        recorder.takes_absence = recorder.names_are_tried = "imread" in mentions or any(
            isinstance(node, ast.Try) for node in reading.nodes
        )
        self._texts = texts

    def start(self) -> None:
        self._stack.enter_context(self._recorder.recording(self._texts))
        for path in self._databases:
            self._recorder.database(path)

    def stop(self, ran_tasks: bool) -> None:
        self._recorder.ran_tasks |= ran_tasks
        self._stack.close()
        found, recorder = self.found, self._recorder
        recorder.finish(os.getcwd(), [])
        found.reads |= {read: state for read, state in recorder.reads.items() if not read.startswith("code:")}
        loaded = [read.split(":") for read in recorder.reads if read.startswith("code:")]  # by a pickle
        found.loads_code |= bool(loaded)
        found.looked_up |= {name.partition(".")[0] for _, module, name in loaded if module == "__main__"}
        found.looked_up |= recorder.names
        found.operators |= recorder.operators
        found.statements += duck.changing_statements(recorder.queries)
        found.databases |= recorder.databases
        found.changes_rows |= bool(recorder.databases) and any(map(_CHANGES_ROWS.search, self._texts))
        found.set_variables |= recorder.set_variables
        found.variables = recorder.variables_before | found.variables
        found.ran_tasks |= recorder.ran_tasks
        is_database = any(read.startswith("database:") for read in recorder.reads)
        outside = [found.outside, *sorted(recorder.unchecked), "it talks to a database" * is_database]
        found.outside = next(filter(None, outside), "")
        found.changed = found.changed or recorder.lasting_change(self.mentions)
        drawn, left = recorder.draws.finish(is_read=not self.mentions.isdisjoint({"get_state", "getstate"}))
        found.drawn, found.left = drawn, left
        found.is_random |= recorder.took_entropy or any(name not in kernel[Seeds] for name in drawn)


def calls_in(source: str) -> list[ast.Call]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    except SyntaxError:
        return []


def draws_in_numba(look: Look) -> bool:
    """Compiled code that calls `random` or `np.random` gets a generator of Numba's own in their place."""
    for function in look.functions if "numba" in look.modules else ():
        for chain in filter(
            None, (chain_of(call.func) for call in calls_in(usage_of(function.__code__).source))
        ):
            value = function.__globals__.get(chain[0])
            home = (
                value.__name__
                if isinstance(value, ModuleType)
                else type(getattr(value, "__self__", 0)).__module__
            )
            if "random" in [*home.split("."), *chain[1:-1]]:
                return True
    return False


def _draws_on_its_own(call: ast.Call, modules: set[str]) -> bool:
    if not (libraries := modules & _OWN_DRAWS.keys()) or not isinstance(call.func, ast.Attribute):
        return False
    is_seeded = "random" in chain_of(call.func)[:-1] or any(
        each.arg in _SEED_OPTIONS for each in call.keywords
    )
    return not is_seeded and any(call.func.attr in _OWN_DRAWS[each] for each in libraries)


def _has_no_seed(call: ast.Call) -> bool:
    given = [*call.args, *(each.value for each in call.keywords)]
    is_none = not given or (isinstance(given[0], ast.Constant) and given[0].value is None)
    return is_none and not _GENERATORS.isdisjoint(chain_of(call.func)[-1:])
