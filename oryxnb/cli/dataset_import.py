"""What `%oryx import` does, apart from what it shows."""

from __future__ import annotations

import ast
import keyword
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oryxnb.cli.commands import Call, UsageError, argument

if TYPE_CHECKING:
    from oryxnb.datasets import Dataset

READING = {
    "encoding": argument("--encoding", help="the text's encoding, if it is not UTF-8"),
    "sep": argument("--sep", help="the separator, such as ; or :: or tab"),
    "quote": argument("--quote", help="the mark around values; false if there is none"),
    "escape": argument("--escape", help="the mark before a quote inside a value"),
    "sheet": argument("--sheet", help="the workbook's sheet, by name"),
    "header_row": argument("--header-row", metavar="N", help="counted from 1; false if there is no header"),
    "last_row": argument("--last-row", metavar="N", help="the row in which the table ends"),
    "first_column": argument("--first-column", metavar="N", help="the table's first column, counted from 1"),
    "last_column": argument("--last-column", metavar="N", help="the column in which the table ends"),
    "comments": argument("--comments", metavar="true|false", help="skip rows with only a # label?"),
    "row_names": argument("--row-names", metavar="true|false", help="does the header lack its first label?"),
    "totals": argument("--totals", metavar="true|false", help="skip every row that may be a total, or none"),
    "decimal": argument("--decimal", metavar=".|,", help="the decimal mark"),
    "dayfirst": argument("--dayfirst", nargs="?", const="true", metavar="true|false", help="for 03/04/2024"),
    "latest_year": argument("--latest-year", metavar="YEAR", help="the last that two digits can mean"),
    "epoch": argument("--epoch", metavar="DAY", help="day 0 of dates that are numbers; false to keep those"),
    "missing": argument("--missing", action="append", help="a spelling that means no value; may be repeated"),
    "text": argument("--text", action="append", metavar="LABEL", help="a column to keep as it is written"),
    "format": argument("--format", help="csv, tsv, excel, json, jsonl or parquet"),
}
ARGUMENTS = [
    argument(
        "source",
        nargs="?",
        metavar="FILE",
        help="a path, a pattern, a URL or a frame; without it, an upload button",
    ),
    argument("options", nargs="*", metavar="NAME=VALUE", help="any option below, as in Python"),
    argument("--name", help="the dataset's name; by default the file's"),
    argument("--replace", action="store_true", help="even with a table that is empty, or has other columns"),
    argument("--preview", action="store_true", help="show how it is read, even if nothing is in doubt"),
    *READING.values(),
]
_FLAGS = {"true": True, "false": False}


def options_of(call: Call, words: list[str], *others: str) -> dict[str, Any]:
    """From flags, and from words such as `sheet="Q1"`, which is how notes and errors spell them."""
    from oryxnb.datasets.storage.readings import plain_options
    from oryxnb.tables import ReadOptions

    given = {name: value for name in [*READING, *others] if (value := getattr(call.args, name)) is not None}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise UsageError(
                f"{word!r} is no option. Write name=value, and put a path with spaces in quotes."
            )
        given[name] = _value_of(name, text)
    own = {name: given.pop(name) for name in others if name in given}
    return {**plain_options(ReadOptions.from_text(given)), **own}


def _value_of(name: str, text: str) -> Any:
    if name == "escape":
        return text.replace("\\\\", "\\")
    if name in ("text", "replace") and text.lower() in _FLAGS:
        return _FLAGS[text.lower()]
    if name not in ("missing", "text") or not text.startswith("["):
        return text
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        raise UsageError(f"{name}={text} is not a list. Write it as in Python: {name}=['a', 'b']") from None


def can_be_variable(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def bind(dataset: Dataset, namespace: dict[str, Any]) -> str:
    """Make its name a variable, or else give a sentence on how to get it."""
    from oryxnb.datasets import Dataset

    name, held = dataset.name, namespace.get(dataset.name, dataset)
    if can_be_variable(name) and isinstance(held, Dataset) and held.name == name:
        namespace[name] = dataset
        return ""
    cause = (
        f"The variable {name} holds something else."
        if name in namespace
        else f"{name!r} can't be a variable."
    )
    return f"{cause} To get the dataset: import oryxnb; oryxnb.get_dataset({name!r})"


def start_import(call: Call, ask_for_a_file: Callable[[Any, dict[str, Any], bool], Any]) -> Any:
    from oryxnb.datasets import Dataset, import_dataset, library

    source: Any = call.args.source
    words = call.args.options
    if source and source.partition("=")[0] in (*READING, "name", "replace") and "=" in source:
        source, words = None, [source, *words]
    options = options_of(call, words, "name", "replace")
    name, forced = options.pop("name", None), options.pop("replace")
    if source is None:
        library.check_name(name)
        return ask_for_a_file(name, options, forced)
    value = call.namespace.get(source)  # a dataset, if this line has imported the folder before
    if source in call.namespace and not isinstance(value, Dataset) and not os.path.isfile(source):
        source, name = (
            value,
            name if isinstance(value, str | os.PathLike) else name or source.strip("_") or None,
        )
    dataset = import_dataset(source, name, replace=forced, **options)
    if hint := bind(dataset, call.namespace):
        print(hint)
    return dataset
