"""The notes on reading several files as one table. Each is said once, with the files that it is about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from oryxnb.datasets.importing.joint_schema import JointSchema
from oryxnb.datasets.labels import printable, some_of
from oryxnb.datasets.storage.parts import Part
from oryxnb.tables import ReadOptions, Report

_WAYS: dict[str, dict[Any, str]] = {
    "decimal": {".": "a decimal point", ",": "a decimal comma"},
    "dayfirst": {True: "the day first", False: "the month first"},
}


def joint_report(parts: list[Part], options: ReadOptions, joint: JointSchema) -> Report:
    notes = list(joint.notes())
    for digest, names in _names_by(parts, lambda part: [part.rows and part.digest]).items():
        if not digest:
            notes.append(f"There are no rows in {some_of(names)}.")
        elif len(names) > 1:
            notes.append(f"{some_of(names)} hold the same bytes, so their rows are repeated.")
    used: dict[str, dict[Any, list[str]]] = defaultdict(dict)
    for (option, value), names in _names_by(parts, _worked_out).items():
        used[option][value] = names
    for option, ways in _WAYS.items():
        if len(used[option]) > 1:
            found = (f"{ways[value]} in {some_of(names)}" for value, names in used[option].items())
            notes.append(f"The files differ: {'; '.join(found)}.")
    agreed = {option: next(iter(values)) for option, values in used.items() if len(values) == 1}
    report = Report(replace(options, **agreed), notes, sheets=parts[0].reading["sheets"])
    if names := [printable(part.name) for part in parts if part.borrowed]:
        way = _WAYS["dayfirst"][agreed["dayfirst"]]
        report.note(
            f"Read {way} in {some_of(names)}, as in the other files. If that is wrong, pass dayfirst=.",
            "dayfirst",
        )
    about = {doubt["note"]: doubt["options"] for part in parts for doubt in part.reading["doubts"]}
    for note, names in _names_by(parts, lambda part: part.notes).items():
        report.note(note if len(names) == len(parts) else f"{some_of(names)}: {note}", *about.get(note, ()))
    return report


def _worked_out(part: Part) -> list[tuple[str, Any]]:
    return [(option, value) for option, value in part.reading["used"].items() if not isinstance(value, list)]


def _names_by(parts: list[Part], keys_of: Callable[[Part], Iterable[Any]]) -> dict[Any, list[str]]:
    found = defaultdict(list)
    for part in parts:
        for key in keys_of(part):
            found[key].append(printable(part.name))
    return found
