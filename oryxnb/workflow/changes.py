"""How one output differs between two versions, whatever it is made of."""

from __future__ import annotations

import base64
import json
import numbers
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from oryxnb.basics import is_frame, library_of
from oryxnb.fingerprint.secrets import is_secret, scrub
from oryxnb.workflow.frames import exact_frame
from oryxnb.workflow.pictures import picture_of
from oryxnb.workflow.table_changes import PLAIN, TableChange, brief, differing, unwrapped

_MOST_PARTS = 20
_MOST_NUMBERS = 100


class Change(TableChange):
    """`same` if the stored bytes are, or the pictures. Otherwise, whichever of the rest suit the values."""

    def __init__(self, name: str, old: Any, new: Any, same: bool = False) -> None:
        super().__init__()
        self.name, self.same = name, same
        self.is_nothing = old is None and new is None
        self.pictures: tuple[bytes, bytes] | None = None
        self.text = ""
        if same:
            self.rows = (len(old), len(new)) if is_frame(old) and is_frame(new) else None
        elif not self._compare_whole(old, new) and not self._compare_numbers(old, new):
            old, new = _as_data(old), _as_data(new)
            self.text = _patch(old, new)
            self._compare_parts(old, new)
        if not self.same and not self._shows():
            self.notes.append("it is stored differently, so it changed in a part that can't be shown here")

    def _shows(self) -> bool:
        found = [self.pictures, self.text, self.notes, self.statistics, self.added, self.removed]
        return any(found) or len(set(self.rows or ())) > 1

    def _compare_whole(self, old: Any, new: Any) -> bool:
        """False unless they are tables, arrays or pictures."""
        old, new = _as_frame(old), _as_frame(new)
        if is_frame(old) and is_frame(new):
            self._compare_frames(old, new)
        elif all(library_of(each) == "xarray" and hasattr(type(each), "variable") for each in (old, new)):
            self._note("the name", old.name, new.name)
            self._note("the dimensions", old.dims, new.dims)
            self._compare_parts(_labelled(old), _labelled(new))
        elif _are_both("pandas", "to_frame", old, new):
            self._note("the name", old.name, new.name)
            self._compare_frames(old.to_frame("values"), new.to_frame("values"))
        elif _are_both("numpy", "ravel", old, new) and not any(map(_is_odd_array, (old, new))):
            self._compare_arrays(old, new)
        elif (before := picture_of(old)) and (after := picture_of(new)):
            self.same, self.pictures = before == after, None if before == after else (before, after)
        else:
            return False
        return True

    def _compare_numbers(self, old: Any, new: Any) -> bool:
        """False unless they are dicts of numbers, such as a model's scores."""
        then, now = _numbers_in(old), _numbers_in(new)
        if not then or not now:
            return False
        self.statistics += [(path, "", *pair) for path, pair in differing(then, now)]
        return bool(self.statistics)

    def _compare_parts(self, old: Any, new: Any) -> None:
        """A value's text leaves out most of a long array, and all that a model has learned."""
        for count, (path, part) in enumerate(_changed_parts(old, new, plain_too=not self.text)):
            if count == _MOST_PARTS:
                self.notes.append("more parts changed")
                break
            self.notes += [f"in {path or 'it'}, {line}" for line in part._outline()]
            for column, *figures in part.statistics:
                label = path if column == "values" else f"{path}[{column!r}]"
                self.statistics.append((label, *figures))  # type: ignore[arg-type]

    def _outline(self) -> list[str]:
        lines = [f"rows: {self.rows[0]:,} -> {self.rows[1]:,}"] if self.rows else []
        lines += [*self.notes, self.text, "the picture changed" * bool(self.pictures)]
        for word, names in (("added", self.added), ("removed", self.removed)):
            lines += [f"columns {word}: {', '.join(names)}"] * bool(names)
        return list(filter(None, lines))

    def __str__(self) -> str:
        if self.same:
            return "the same output"
        lines = self._outline()
        for column, name, old, new in self.statistics:
            where = f"{column} {name}" if name else column
            lines.append(f"{where}: {'' if old == '' else brief(old) + ' -> '}{brief(new)}")
        return "\n".join(lines)


def _numbers_in(value: Any) -> dict[str, Any]:
    """By path, such as `test.auc`. Empty unless it is a small dict of nothing but numbers and such dicts."""
    found, to_do = {}, [("", value)] if isinstance(value, Mapping) else []
    for path, item in to_do:
        if isinstance(item, Mapping) and item and len(to_do) + len(item) <= _MOST_NUMBERS:
            to_do += [(f"{path}.{key}" if path else str(key), each) for key, each in item.items()]
        elif isinstance(item, numbers.Real) and scrub(path) not in found:
            found[scrub(path)] = item
        else:
            return {}
    return found


def _changed_parts(old: Any, new: Any, plain_too: bool) -> Iterator[tuple[str, Change]]:
    """Each table, array and picture inside that differs, by its path. Also other values, if `plain_too`."""
    to_do, seen = [("", old, new)], dict[tuple[int, int], Any]()
    while to_do:
        path, old, new = to_do.pop()
        are_plain = isinstance(old, PLAIN) or isinstance(new, PLAIN)
        if (id(old), id(new)) in seen or (are_plain and (not plain_too or repr(old) == repr(new))):
            continue
        seen[id(old), id(new)] = old, new  # held, or their ids could be used again
        part = Change(path, None, None, same=True)
        if are_plain or not part._compare_whole(old, new):
            before, after = _parts_of(_as_data(old)), _parts_of(_as_data(new))
            if before or after:
                to_do += [(path + key, before[key], after[key]) for key in reversed(after) if key in before]
                if plain_too and before.keys() != after.keys():
                    part.notes.append("parts were added or removed")
            elif plain_too and (texts := (_text(old), _text(new)))[0] != texts[1]:
                is_fit = max(map(len, texts)) < 60 and not any(is_secret(path, each) for each in (old, new))
                part.notes.append(scrub(" became ".join(texts)) if is_fit else "the value changed")
        if part._shows():
            yield path.removeprefix("."), part


class _Named(dict[str, Any]):
    """Parts, each by its path already."""


def _labelled(array: Any) -> _Named:
    """An xarray's."""
    coordinates = {f".coords[{name!r}]": each.to_numpy() for name, each in array.coords.items()}
    return _Named({".values": array.to_numpy(), **coordinates, ".attrs": array.attrs})


def _as_frame(value: Any) -> Any:
    if library_of(value) in ("polars", "pyarrow") and hasattr(type(value), "__arrow_c_stream__"):
        import pyarrow as pa

        with suppress(pa.ArrowException):  # a type that pandas lacks
            return exact_frame(value)
    return value


def _as_data(value: Any) -> Any:
    """A chart's own text says next to nothing."""
    if library_of(value) in ("altair", "plotly") and hasattr(value, "to_json"):
        return json.loads(value.to_json(), object_hook=_decoded)
    return value


def _decoded(fields: dict[str, Any]) -> Any:
    """Plotly spells an array in base64."""
    if not {"dtype", "bdata"} <= fields.keys() <= {"dtype", "bdata", "shape"}:
        return fields
    import numpy as np

    array = np.frombuffer(base64.b64decode(fields["bdata"]), fields["dtype"])
    return array.reshape([int(size) for size in str(fields.get("shape", -1)).split(",")])


def _parts_of(value: Any) -> dict[str, Any]:
    """Items and attributes, each by how Python reaches it."""
    if isinstance(value, _Named):
        return dict(value)
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{at}]": item for at, item in enumerate(value)}
    if library_of(value) == "numpy" and hasattr(value, "ravel"):
        if value.dtype == object:
            return {f".flat[{at}]": item for at, item in enumerate(value.flat)}
        return {f"[{name!r}]": value[name] for name in value.dtype.names or ()}
    with suppress(TypeError):  # a class, or something that is pickled by other means
        if isinstance(state := value.__getstate__(), dict):
            return {f".{name}": item for name, item in state.items()}
    return {}


def _is_odd_array(array: Any) -> bool:
    """One with fields, with no dimension, or of objects such as the trees of a model."""
    holds_objects = array.dtype == object and not all(isinstance(item, PLAIN) for item in array.flat)
    return bool(array.dtype.names or not array.ndim or holds_objects)


def _text(value: Any) -> str:
    return _without_addresses(str(value) if library_of(value) == "numpy" else repr(value))


def _without_addresses(text: str) -> str:
    """They differ each time that an object is loaded."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _are_both(library: str, method: str, *values: Any) -> bool:
    return all(library_of(value) == library and hasattr(value, method) for value in values)


def _patch(old: Any, new: Any) -> str:
    import difflib
    import pprint

    class Printer(pprint.PrettyPrinter):
        def format(self, value: Any, *rest: Any) -> Any:
            return super().format(unwrapped(value), *rest)

    def lines(value: Any) -> list[str]:
        if not isinstance(value, str):
            value = _without_addresses(Printer(sort_dicts=False).pformat(value))
        return list(value.splitlines()[:2000])

    return "\n".join(list(difflib.unified_diff(lines(old), lines(new), lineterm=""))[2:200])
