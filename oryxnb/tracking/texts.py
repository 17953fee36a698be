"""The texts within a value that may name files or servers.

They say where to look, and are no part of a key.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from itertools import islice
from types import SimpleNamespace
from typing import Any

from oryxnb.fingerprint.origins import is_user_class

_MOST_ITEMS, _MOST_OF_ONE, _LONGEST = 3000, 200, 20_000
_WORD = r"[^\s'\"<>|;=,()\[\]{}\0]+"
_URL = r"(?:^|')(?!(?:file|sqlite|duckdb|memory)\b)([a-z][a-z0-9+]{1,30})://"


def _spread(items: Any) -> list[Any]:
    return list(islice(items, 0, None, len(items) // _MOST_OF_ONE + 1))


def texts_in(value: Any) -> list[str]:
    found, pending = [], [value]
    for item in islice(pending, _MOST_ITEMS):
        kind = type(item)
        library = kind.__module__.partition(".")[0]
        if kind is str or isinstance(item, os.PathLike):
            found.append(str(item)[:_LONGEST])
        elif isinstance(item, list | tuple | set | frozenset):
            pending += _spread(item)
        elif isinstance(item, dict):
            pending += _spread(item.values()) + _spread(item.keys())
        elif library == "polars" and hasattr(item, "explain"):
            found += re.findall(r"[\w./*=~-]{3,}", item.serialize()[:_LONGEST].decode("ascii", "replace"))
        elif library in ("pandas", "polars", "numpy") and len(getattr(item, "shape", ())) > 0:
            pending += _paths_in_table(item)
        elif kind is SimpleNamespace or library == "argparse" or (is_user_class(kind) and not callable(item)):
            pending += _spread(getattr(item, "__dict__", {}).values())
    return found


def _paths_in_table(table: Any) -> list[str]:
    """From the first and last rows. A column of links is data, so those are left out."""
    if type(table).__module__ == "numpy":
        cells = table.flat[:1].tolist() + table.flat[-1:].tolist() if table.dtype.kind in "OUT" else []
    elif len(table.shape) > 1 and table.shape[1] > _MOST_OF_ONE:
        cells = []
    else:
        kinds = map(str, table.dtypes if len(table.shape) > 1 else [table.dtype])
        has_text = any(kind.lower().startswith(("str", "object", "categor", "large_str")) for kind in kinds)
        ends = (table[:1], table[-1:]) if has_text and hasattr(table, "to_numpy") else ()
        cells = [cell for end in ends for cell in end.to_numpy().flat]
    texts = [str(cell) for cell in cells if isinstance(cell, str | os.PathLike)]
    return [text for text in texts if ("/" in text or "." in text) and "://" not in text]


def names_in(texts: Iterable[str]) -> set[str]:
    """Each text, and each word of a command or a query, as a path might be spelled."""
    names: set[str] = set()
    for text in texts:
        names.update([text] * (len(text) < 4096 and "\0" not in text), re.findall(_WORD, text)[:_MOST_OF_ONE])
        names.update(re.findall(r"'([^'\n\0]{1,4096})'", text)[:_MOST_OF_ONE])
    return {name.removeprefix("file://") for name in names if name}


def server_named_in(texts: Iterable[str], is_data: bool) -> str | None:
    """The scheme of a URL that is given as a whole, or in a query.

    In data, a web link is most often only that.
    """
    schemes = [found[1] for text in texts if "://" in text and (found := re.search(_URL, text))]
    return next((scheme for scheme in schemes if not (is_data and scheme.startswith("http"))), None)
