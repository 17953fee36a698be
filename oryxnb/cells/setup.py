"""Statements that may set something up inside a library, where no digest of the notebook's values sees it.

A library call whose value is thrown away is made for its effect, and so is an assignment into a library.
A cell that has one is never skipped, and it counts in the key of every cell after it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from oryxnb.cells.reading import Reading, magic_in

SETTER = re.compile(
    r"^(set|use$|rc$|register|unregister|enable|disable|reset|config|basicConfig|init|install|patch|reload"
    r"|switch_backend|filterwarnings|simplefilter|add[A-Z_]|io(n|ff)$|xkcd)|seed"
)
# In these libraries only a setter changes anything that lasts, other than files and figures.
_PLAIN = {"numpy", "pandas", "matplotlib", "seaborn", "sklearn", "scipy", "statsmodels", "pyarrow", "polars"}
_PLAIN |= {"IPython", "time", "os", "posix", "shutil", "pathlib", "json", "pickle", "_pickle", "joblib", "gc"}
_PLAIN |= {
    "random",
    "math",
    "pprint",
    "heapq",
    "_heapq",
    "bisect",
    "asyncio",
    "subprocess",
    "urllib",
    "pylab",
    "oryxnb",
}
_PLAIN |= {"requests", "logging", "warnings", "_warnings", "torch", "builtins", "itertools", "collections"}
_SHOWS = re.compile(r"(?i)plot|show|display|print|draw|scatter|summary|^write$|^flush$|^set(p|diff1d)$")
# `ambient.py` reads what these set.
_READ_DIRECTLY = {"rcParams", "rc", "style", "set_option", "reset_option", "options", "set_printoptions"}
_READ_DIRECTLY |= {"environ", "seterr"}
_THEMES = {"set", "set_theme", "set_style", "set_context", "set_palette"}  # seaborn's, which it reads too
_SEEDED = {"random", "numpy", "torch"}
_OF_LOGGERS = {"setLevel", "addHandler", "removeHandler"}
_SETS_NOTHING = {"time", "timeit", "prun", "capture", "oryx", "!", "who", "whos", "pinfo", "pinfo2", "ls"}


def chain_of(node: ast.expr) -> list[str]:
    """`a.b[0].c()` as a, b and c. Empty if it does not start at a name."""
    names: list[str] = []
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        names += [node.attr] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return [node.id, *reversed(names)] if isinstance(node, ast.Name) else []


def only_shows(chain: list[str]) -> bool:
    return bool(_SHOWS.search(".".join(chain[1:]))) or chain[-1] in ("info", "head", "describe")


def _targets(reading: Reading) -> Iterator[tuple[ast.AST, list[str], bool]]:
    """Each bare call and each assignment into something: its node, its names, and whether it is a call."""
    for call in reading.bare_calls:
        yield call, chain_of(call.func), True
    for node in reading.nodes:
        if isinstance(node, ast.Assign | ast.AugAssign | ast.Delete):
            for target in getattr(node, "targets", None) or [getattr(node, "target", None)]:
                if isinstance(target, ast.Attribute | ast.Subscript):
                    yield node, chain_of(target), False


def setups_in(reading: Reading, library_of: Callable[[str], str | None]) -> list[tuple[str, str, ast.AST]]:
    """For each, the library, a name to show, and the node. `library_of` says where a global is from."""
    found: list[tuple[str, str, ast.AST]] = []
    for node in reading.nodes if reading.magics else ():
        name, texts = magic_in(node) or ("time", [])
        if name not in _SETS_NOTHING and texts != ["oryxnb"]:
            found.append(("IPython", f"%{name}", node))
    for node, chain, is_call in _targets(reading):
        library = chain and ("logging" if chain[-1] in _OF_LOGGERS else library_of(chain[0]))
        if library and _sets_up(library, chain, is_call, reading):
            found.append((library, ".".join(chain), node))
    return found


def _sets_up(library: str, chain: list[str], is_call: bool, reading: Reading) -> bool:
    if library in _PLAIN and not _READ_DIRECTLY.isdisjoint(chain):
        return False
    if library == "seaborn" and chain[-1] in _THEMES:
        return False
    if not is_call:
        return True
    if library in _SEEDED and chain[-1] in ("seed", "manual_seed"):
        return False
    if library == "warnings" and "catch_warnings" in reading.mentions:
        return False
    if library == "matplotlib" and len(chain) > 2 and chain[1] in ("gca", "gcf", "figure", "axes", "subplot"):
        return False  # the setter is a figure's
    if library in _PLAIN:
        return bool(SETTER.search(chain[-1])) and not _SHOWS.search(chain[-1])
    return bool(SETTER.search(chain[-1])) or not _SHOWS.search(".".join(chain[1:] or chain))
