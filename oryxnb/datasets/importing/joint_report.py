"""The notes on reading several files as one table. Each is said once, with the files that it is about."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from oryxnb.datasets.importing.cuts import CUTS, without_cuts
from oryxnb.datasets.importing.joint_schema import JointSchema
from oryxnb.datasets.labels import printable, some_of
from oryxnb.datasets.storage.parts import Part
from oryxnb.tables import ReadOptions, Report

_WAYS: dict[str, dict[Any, str]] = {
    "decimal": {".": "a decimal point", ",": "a decimal comma"},
    "dayfirst": {True: "the day first", False: "the month first"},
}
_ITEM = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?: in row \d+(?:,\d{3})*)?"""
_LIST = re.compile(rf"({_ITEM}(?:, {_ITEM})*(?: and [\d,]+ more)?)")
_LISTED = 6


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
    alike: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for note, names in _names_by(parts, lambda part: part.notes).items():
        said, _, hint = note.partition(" pass ")
        alike[(*_LIST.split(said)[::2], hint)][note] = names
    for notes_alike in alike.values():
        options_named = [option for note in notes_alike for option in about.get(note, ())]
        for note, names in (_merged(notes_alike) if len(notes_alike) > 2 else notes_alike).items():
            if len(names) == len(parts):
                report.note(note, *options_named)
            else:
                report.note(
                    f"{some_of(names)}: {without_cuts(note)}", *(o for o in options_named if o not in CUTS)
                )
    return report


def _merged(notes: dict[str, list[str]]) -> dict[str, list[str]]:
    """One for notes that differ only in the cells or columns that they list, each with its files."""
    words, hints = zip(*(note.partition(" pass ")[::2] for note in notes), strict=True)
    pieces, names = [], sorted({name for each in notes.values() for name in each})
    for at, versions in enumerate(zip(*map(_LIST.split, words), strict=True)):
        if at % 2 == 0 or len(set(versions)) == 1:
            pieces.append(versions[0])
            continue
        files: dict[str, list[str]] = defaultdict(list)
        for each, own in zip(versions, notes.values(), strict=True):
            for item in dict.fromkeys(re.findall(_ITEM, each)):
                files[item] += own
        items = [item + f" ({some_of(own)})" * (len(own) < len(names)) for item, own in files.items()]
        has_more = len(items) > _LISTED or any(each.endswith(" more") for each in versions)
        pieces.append(", ".join(items[:_LISTED]) + " and more" * has_more)
    note = "".join(pieces) + f" pass {hints[0]}" * bool(hints[0])
    return {note: names}


def _worked_out(part: Part) -> list[tuple[str, Any]]:
    return [(option, value) for option, value in part.reading["used"].items() if not isinstance(value, list)]


def _names_by(parts: list[Part], keys_of: Callable[[Part], Iterable[Any]]) -> dict[Any, list[str]]:
    found = defaultdict(list)
    for part in parts:
        for key in keys_of(part):
            found[key].append(printable(part.name))
    return found
