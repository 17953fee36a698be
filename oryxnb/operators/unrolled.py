"""Functions made from source text, for the loops that every record passes through.

Python tunes each call and each type test to what it last met at that line. A loop over steps or
fields meets something else on every turn, so those loops are written out, a turn after another.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

# Within the package, so that tracebacks leave these frames out with the rest of ours.
_FILE = str(Path(__file__).with_name("<unrolled>"))


def make_function(source: str, names: dict[str, Any]) -> Callable[..., Any]:
    """The function that `source` defines. A user's text and values go in `names`, never in `source`."""
    code, defaults = _compile(source)
    return FunctionType(code.replace(), names, argdefs=defaults)  # a copy is tuned by itself


@lru_cache(maxsize=256)
def _compile(source: str) -> tuple[CodeType, Any]:
    defined: dict[str, Any] = {}
    exec(compile(source, _FILE, "exec"), {}, defined)
    (function,) = defined.values()
    return function.__code__, function.__defaults__
