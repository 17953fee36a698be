"""A preview and its controls, as the plain data that the browser draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oryxnb.views.words import one_line

if TYPE_CHECKING:
    from oryxnb.datasets.importing.preview import Preview

_MOST_COLUMNS = 60
_CONTROLS: dict[str, tuple[str, dict[Any, str]]] = {
    "sheet": ("Sheet", {}),
    "header_row": ("Header row", {False: "none", **{row: str(row) for row in range(1, 41)}}),
    "sep": (
        "Separator",
        {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space", ":": "colon"},
    ),
    "encoding": (
        "Encoding",
        {
            "utf-8": "UTF-8",
            "cp1252": "Western (cp1252)",
            "cp1250": "Central European (cp1250)",
            "cp1251": "Cyrillic (cp1251)",
            "cp1253": "Greek (cp1253)",
            "cp1254": "Turkish (cp1254)",
            "cp1255": "Hebrew (cp1255)",
            "cp1256": "Arabic (cp1256)",
            "cp932": "Japanese (cp932)",
            "gb18030": "Chinese (gb18030)",
            "cp950": "Chinese (cp950)",
            "cp949": "Korean (cp949)",
            "mac_roman": "Old Mac (mac_roman)",
            "utf-16": "UTF-16",
            "utf-16-le": "UTF-16 LE",
        },
    ),
    "decimal": ("Decimal mark", {".": "point", ",": "comma"}),
    "dayfirst": ("Date order", {True: "day first", False: "month first"}),
    "totals": ("Totals", {True: "skip", False: "keep"}),
    "quote": ("Quote", {'"': "double", "'": "single", False: "none"}),
    "escape": ("Escape", {"\\": "backslash", False: "doubled"}),
    "missing": ("No value", {}),
    "last_row": ("Last row", {}),
    "first_column": ("First column", {}),
    "last_column": ("Last column", {}),
    "comments": ("Rows with only a # label", {True: "skip", False: "keep"}),
    "row_names": ("Missing label", {True: "the first", False: "the last"}),
    "latest_year": ("Latest year", {}),
    "epoch": (
        "Numbers as dates",
        {False: "no", "1899-12-30": "as in Excel", "1960-01-01": "as in SAS or Stata"},
    ),
}
_NUMBERS = "last_row", "first_column", "last_column", "latest_year"
# A format's usual controls. The others come when they are in doubt or in use.
_FOR_TEXT = ["header_row", "sep", "encoding", "decimal", "dayfirst", "totals", "quote"]
_BY_FORMAT = {
    "excel": ["sheet", "header_row", "decimal", "dayfirst", "totals"],
    "json": ["encoding", "decimal", "dayfirst"],
    "jsonl": ["encoding", "decimal", "dayfirst"],
    "parquet": [],
}


def open_doubts(reading: dict[str, Any], given: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that the preview can settle, and that the user has not."""
    return [
        doubt
        for doubt in reading.get("doubts", ())
        if given.keys().isdisjoint(doubt["options"])
        and (doubt["choices"] or (_CONTROLS.keys() - {"missing"}) & set(doubt["options"]))
    ]


def has_lines(preview: Preview) -> bool:
    return preview.reading["used"].get("format") not in ("excel", "parquet")


def preview_data(preview: Preview, given: dict[str, Any]) -> dict[str, Any]:
    reading = preview.reading
    doubts = reading["doubts"] if preview.error else open_doubts(reading, given)
    doubted = {option for doubt in doubts for option in doubt["options"]}
    marked = {*reading.get("warnings", ()), *(doubt["note"] for doubt in doubts)}
    # A doubt that the user has settled keeps its buttons, so that a choice can be taken back.
    choices = {doubt["note"]: doubt["choices"] for doubt in reading.get("doubts", ())}
    notes = [preview.error] if preview.error else preview.notes
    shown = {*_BY_FORMAT.get(reading["used"].get("format"), _FOR_TEXT), *doubted, *given}
    return {
        "controls": [
            _control(option, reading, given) | {"doubted": option in doubted}
            for option in _CONTROLS
            if option in shown
        ],
        "columns": [(one_line(label, 200), kind) for label, kind in preview.columns[:_MOST_COLUMNS]],
        "width": len(preview.columns),
        "first": _cells(preview.first),
        "last": _cells(preview.last),
        "rows": preview.rows,
        "notes": [
            {"text": note, "doubt": note in marked, "choices": choices.get(note, {})}
            for note in sorted(notes, key=lambda note: note not in marked)
        ],
        "failed": bool(preview.error),
        "has_lines": has_lines(preview),
    }


def _control(option: str, reading: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    label, names = _CONTROLS[option]
    names = {sheet: sheet for sheet in reading["sheets"]} if option == "sheet" else dict(names)
    value, used = (_hashable(options.get(option)) for options in (given, reading["used"]))
    auto = "auto" if value is not None or used is None else f"auto: {names.get(used) or _name_of(used)}"
    control = {"option": option, "label": label, "value": value, "auto": auto}
    if option in _NUMBERS:
        return control
    for doubt in reading["doubts"] if option == "missing" else ():
        offered = (_hashable(each[option]) for each in doubt["choices"].values() if option in each)
        names |= {marks: _name_of(marks) for marks in offered}
    if value is not None:
        names.setdefault(value, _name_of(value))
    if option == "encoding":  # which is never guessed
        return {**control, "value": value or "utf-8", "choices": list(names.items())}
    return {**control, "choices": [(None, auto), *names.items()]}


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _name_of(value: Any) -> str:
    return " and ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _cells(table: Any) -> list[list[str | None]]:
    if table is None:
        return []
    columns = [column.to_pylist() for column in table.columns[:_MOST_COLUMNS]]
    return [
        [None if cell is None else one_line(str(cell), 200) for cell in row]
        for row in zip(*columns, strict=True)
    ]
