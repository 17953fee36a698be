"""The code that is known to change nothing in the kernel. All else may change anything.

It calls only what is listed here, on plain values, and assigns only into objects that it made itself.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Collection, Sequence
from types import FunctionType, ModuleType
from typing import Any

from oryxnb.cells import outside
from oryxnb.cells.reading import magic_in
from oryxnb.cells.setup import chain_of
from oryxnb.fingerprint.scopes import name_bound_by
from oryxnb.tasks import Task
from oryxnb.workflow import Workflow


def _words(text: str) -> set[str]:
    return set(text.split())


_MODELS = _words("sklearn statsmodels xgboost lightgbm")
_LIBRARIES = _MODELS | _words("oryxnb pandas numpy scipy matplotlib seaborn plotly math time datetime pprint")
_IMPORTS = _LIBRARIES | outside.LIBRARIES - {"__future__"} | {"urllib.request"}
_BUILTINS = _words("""
    abs all any bool dict display enumerate float format get_ipython int isinstance len list max min print
    range repr reversed round set sorted str sum tuple type zip
""")  # fmt: skip
_BUILTINS |= {name for name in dir(builtins) if name.endswith(("Error", "Exception", "Exit", "Interrupt"))}
RUNS = _words("run start runLoad runIt runIterConcat")
OF_WORKFLOWS = RUNS | _words("""
    load outputLoad outputLoadAll outputLoadConcat outputLoadMeta Workflow WorkflowMulti accept accept_code
    complete experiments export gc history invalidate_downstream invalidate_upstream preview reset
    reset_downstream reset_upstream status taskflow_downstream taskflow_upstream undo_reset wait why
""")  # fmt: skip
WIRING = _words("task requires requires_each inherits")
DRAWING = _words("""
    annotate axhline axvline bar barh barplot box boxplot close colorbar countplot figure fill_between grid
    heatmap hist histplot imshow kdeplot legend line lineplot pairplot plot scatter scatterplot set_title
    set_xlabel set_xlim set_ylabel set_ylim show subplot subplots suptitle text tight_layout title xlabel
    xlim xticks ylabel ylim yticks
""")  # fmt: skip
_COPIES = _words("assign copy drop dropna merge outputLoad read_csv read_parquet reset_index sort_values")
_CALCULATES = _COPIES | _words("""
    DataFrame Series agg all any apply arange array astype concat contains corr count crosstab cut describe
    diff display drop_duplicates duplicated fillna format get groupby head idxmax idxmin info isin isna
    isnull items join keys linspace lower map max mean median memory_usage min nlargest notna nsmallest
    nunique perf_counter pivot pivot_table pprint quantile query read_excel rename resample reshape rolling
    round select_dtypes set_index shift size sleep sort_index split std strip sum summarize summary tail
    time to_datetime to_dict to_frame to_numpy tolist unique unstack upper value_counts values var where
    zeros now isoformat strftime
""")  # fmt: skip
_OF_ONE_ARRAY = _words("abs exp log log1p sqrt")  # a second one would be written to
# A model is no plain value, so these count only for one that no cell that runs has made.
_FITS = _words("fit fit_transform predict predict_proba score set_params transform")
_OF_MODELS = re.compile(
    r"[A-Z]\w*|\w+_(score|error|report|matrix)|train_test_split|make_pipeline|ols|load_\w+"
)
DRAWS = _words("sample fit fit_transform train_test_split cross_val_score barplot lineplot")
DRAWS |= _words("make_blobs make_classification make_regression")
_CHANGES = _words("append extend")
_METHODS = OF_WORKFLOWS | WIRING | DRAWING | DRAWS | _CALCULATES | _OF_ONE_ARRAY | _FITS | _CHANGES
# As in df.apply(seen.append), which calls it where no call is to be seen.
_PASSED_ON = {*dir(list), *dir(dict), *dir(set), "random", "shuffle", "seed"} - _METHODS - {
    "index"
} | _CHANGES
_WRITING_OPTIONS = re.compile(r"inplace|out|copy\w*|overwrite\w*|buf|file|memory|None")
_QUIET_MAGICS = _words("matplotlib autoreload aimport who whos pinfo pinfo2 ls pwd")
_QUIET_COMMAND = re.compile(r"(ls|head|tail|cat|wc|du|pwd|nvidia-smi|pip (list|show))( [-\w ./*]*)?")
_PLAIN = {type(None), bool, int, float, complex, str, bytes, range, slice}
_MOST_PARTS = 20_000


def _own_names(nodes: Sequence[ast.AST]) -> set[str]:
    """Those that are only ever given a new object, which nothing else holds."""
    new = set()
    for node in nodes:
        match node:
            case ast.Assign([target], ast.List() | ast.Dict() | ast.ListComp() | ast.Constant()):
                new.add(target)
            case ast.Assign([target], ast.Call(ast.Attribute(attr=name))) if name in _COPIES:
                new.add(target)
            case ast.AugAssign(target):
                new.add(target)
    others = {name_bound_by(node) for node in nodes if node not in new}
    return set() if "*" in others else {name_bound_by(node) or "" for node in new} - {""} - others


def changed_in(nodes: Sequence[ast.AST]) -> set[str]:
    """The names that are assigned into or added to, with "" for any part of an object further in."""
    found: list[ast.expr] = []
    for node in nodes:
        match node:
            case ast.Subscript(ast.Attribute(value, "loc" | "iloc"), _, ast.Store()):
                found.append(value)
            case ast.Subscript(value=value) | ast.Attribute(value=value) if type(node.ctx) is not ast.Load:
                found.append(value)
            case ast.AugAssign(target):  # `parts[0] += x` changes the part
                found.append(target)
            case ast.Call(ast.Attribute(value, name)) if name in _CHANGES:
                found.append(value)
    return {getattr(each, "id", "") for each in found}


class KnownCalls:
    """For one notebook, given all the nodes that run with its cells."""

    def __init__(self, nodes: Sequence[ast.AST], folder: str) -> None:
        self.own = _own_names(nodes)
        self._variables = {name_bound_by(node) for node in nodes if isinstance(node, ast.Name)}
        self.imports: dict[str, list[str]] = {}
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for each in node.names:
                    path = f"{node.module}.{each.name}" if isinstance(node, ast.ImportFrom) else each.name
                    self.imports[name_bound_by(each) or ""] = path.split(".")
                    if isinstance(node, ast.Import) and not each.asname:  # `import os.path` binds os
                        del self.imports[name_bound_by(each) or ""][1:]
        self._has_paths = any(path[0] == "pathlib" for path in self.imports.values())
        self.outside = outside.Outside(self.imports, nodes, folder)
        # Names such as `os` and `Path`, which are allowed only in the calls that `outside` knows.
        libraries = outside.LIBRARIES - _LIBRARIES
        self.for_outside = {name for name, path in self.imports.items() if path[0] in libraries}

    def name_of(self, node: ast.expr) -> str:
        """What a function is called in its library, whatever it was imported as."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, [node.id])[-1]
        return self.name_of(node.func) if isinstance(node, ast.Call) else getattr(node, "attr", "")

    def _library_of(self, node: ast.expr) -> str:
        return self.imports.get("".join(chain_of(node)[:1]), [""])[0]

    def is_harmless(self, nodes: Sequence[ast.AST]) -> bool:
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        variables = self._variables | {name_bound_by(n) for n in nodes if isinstance(n, ast.Name | ast.arg)}
        outward = self.outside.effects(nodes).nodes
        return all(node in outward or self._allows(node, node in called, variables) for node in nodes)

    def is_harmless_to_call(self, definition: ast.AST) -> bool:
        nodes = list(ast.walk(definition))
        inner = [node for node in nodes[1:] if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        is_flat = isinstance(definition, ast.ClassDef) or not inner
        return is_flat and self.is_harmless(nodes) and changed_in(nodes) <= _own_names(nodes)

    def is_known(self, name: str) -> bool:
        """Whether an imported name is from a library whose harmless calls are listed."""
        return self.imports[name][0] in _LIBRARIES

    def _allows(self, node: ast.AST, is_called: bool, variables: Collection[str | None]) -> bool:
        match node:
            case ast.Global() | ast.Nonlocal() | ast.Await() | ast.Yield() | ast.YieldFrom():
                return False
            case ast.Import(names):
                return all(each.name in _IMPORTS or each.name.split(".")[0] in _LIBRARIES for each in names)
            case ast.ImportFrom(module, names):
                path = str(module).split(".")
                return path[0] in _IMPORTS and "experimental" not in path and names[0].name != "*"
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return all(self.name_of(each) in WIRING for each in node.decorator_list)
            case ast.ClassDef(_, _, keywords, body, decorators):
                inner = [n for each in body if not isinstance(each, ast.FunctionDef) for n in ast.walk(each)]
                has_hooks = keywords or any(getattr(each, "name", "").startswith("__") for each in body)
                is_wired = self.is_task(node) and all(self.name_of(each) in WIRING for each in decorators)
                return is_wired and self.is_harmless(inner) and not (has_hooks or changed_in(inner))
            case ast.Assign(_, ast.Call(function, given, keywords)) if "Workflow" in self.name_of(function):
                # One with a store of its own says where the notebook's results are kept.
                return not (given[2:] or {each.arg for each in keywords} & {"path", "env"})
            case ast.Call():
                return self._allows_call(node, variables)
            case ast.Name(name) if name in self.for_outside:
                return False
            case ast.Attribute() | ast.Name() if not is_called:
                is_variable = isinstance(node, ast.Name) and node.id in variables
                return is_variable or self.name_of(node) not in {"open", "exec", "eval", "next", *_PASSED_ON}
        return True

    def is_task(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
        """A base class from elsewhere may be a task's, and its value is checked."""
        return any(self.name_of(each) in WIRING for each in node.decorator_list) or any(
            self._library_of(base) not in _LIBRARIES - {"oryxnb"}
            and not hasattr(builtins, self.name_of(base))
            for base in getattr(node, "bases", ())
        )

    def _allows_call(self, call: ast.Call, variables: Collection[str | None]) -> bool:
        name, library = self.name_of(call.func), self._library_of(call.func)
        if magic := magic_in(call):
            text = " ".join(magic[1])
            if magic[0] == "oryx":
                return text.split()[:1] not in (["on"], ["off"], ["import"])
            return magic[0] in _QUIET_MAGICS or (magic[0] == "!" and bool(_QUIET_COMMAND.fullmatch(text)))
        if any(_WRITING_OPTIONS.fullmatch(str(each.arg)) for each in call.keywords):
            return False
        if call.args and (name == "copy" or (name == "rename" and self._has_paths)):  # perhaps of a file
            return False
        if isinstance(call.func, ast.Name) and library not in _LIBRARIES:
            # Any other name is a function or a task, whose value is checked.
            return call.func.id not in variables and (name in _BUILTINS or not hasattr(builtins, name))
        if library in _MODELS and _OF_MODELS.fullmatch(name):
            return True
        if library == "numpy" and name in ("load", "round", *_OF_ONE_ARRAY):
            return not call.args[1 + (name == "round") :] and name != "load"
        is_a_tasks = chain_of(call.func)[:1] == ["self"] and name in ("save", "inputLoad", "inputLoadConcat")
        return name in _METHODS or (library == "oryxnb" and name.endswith("Parameter")) or is_a_tasks


def is_plain(value: Any, namespace: dict[str, Any], helpers: Collection[str]) -> bool:
    """Whether harmless code leaves it as it is. An iterator, a defaultdict or a model may not be."""
    pending, seen = [value], set()
    for item in pending:
        kind = type(item)
        if kind in (list, tuple, set, frozenset, dict):
            parts = () if id(item) in seen else [*item, *item.values()] if kind is dict else item
            seen.add(id(item))
            pending += () if _PLAIN.issuperset(map(type, parts)) else parts
        elif kind is FunctionType and item.__globals__ is namespace:
            if item.__qualname__ not in helpers:
                return False
        elif issubclass(kind, type) and issubclass(item, Task):
            continue
        elif kind is ModuleType or kind is FunctionType or issubclass(kind, type):
            home = item.__name__ if kind is ModuleType else str(item.__module__)
            if home.partition(".")[0] not in _LIBRARIES:
                return False
        elif not (kind in _PLAIN or issubclass(kind, Task | Workflow) or _is_data(kind)):
            return False
        if len(pending) > _MOST_PARTS:
            return False
    return True


def _is_data(kind: type) -> bool:
    home = kind.__module__
    is_of_arrays = home in ("numpy", "pandas", "datetime", "oryxnb.workflow.results")
    return (is_of_arrays or home.startswith(("pandas.core.", "pandas._libs."))) and not hasattr(
        kind, "__next__"
    )
