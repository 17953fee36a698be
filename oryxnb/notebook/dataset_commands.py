"""`%oryx summary`, `%oryx import`, `%oryx datasets` and `%%oryx sql`."""

from __future__ import annotations

import ast
import os
import re
from contextlib import suppress
from typing import Any

import oryxnb
from oryxnb.errors import ParameterError
from oryxnb.notebook.commands import Call, UsageError, argument, command

_READING = {
    "encoding": argument("--encoding", help="the text's encoding, if it is not UTF-8"),
    "sep": argument("--sep", help="the separator: one character, or tab"),
    "quote": argument("--quote", help="the mark around values; false if there is none"),
    "escape": argument("--escape", help="the mark before a quote inside a value"),
    "sheet": argument("--sheet", help="the workbook's sheet, by name"),
    "header_row": argument("--header-row", metavar="N", help="counted from 1; false if there is no header"),
    "last_row": argument("--last-row", metavar="N", help="the row in which the table ends"),
    "first_column": argument("--first-column", metavar="N", help="the table's first column, counted from 1"),
    "last_column": argument("--last-column", metavar="N", help="the column in which the table ends"),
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
_FLAGS = {"true": True, "false": False}
_COLUMNS = re.compile(r"(.*?)\[(\d*):(\d*)\]")


def _options(call: Call, words: list[str], *others: str) -> dict[str, Any]:
    """From flags, and from words such as `sheet="Q1"`, which is how notes and errors spell them."""
    from oryxnb.datasets.readings import plain_options
    from oryxnb.tables import ReadOptions

    given = {name: value for name in [*_READING, *others] if (value := getattr(call.args, name)) is not None}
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


@command(
    "import",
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
    *_READING.values(),
    examples=[
        "%oryx import sales.csv",
        "%oryx import export.csv name=sales dayfirst=True",
        "%oryx import exports/*.csv",
        "%oryx import",
    ],
)
def import_(call: Call) -> Any:
    """Import a table in the background, and show its summary.

    The dataset's name becomes a variable too, unless that holds something else.
    """
    from oryxnb.datasets import Dataset, import_dataset, library
    from oryxnb.notebook.dataset_code import bind
    from oryxnb.notebook.dataset_view import show_dataset, show_upload_button

    source: Any = call.args.source
    words = call.args.options
    if source and source.partition("=")[0] in (*_READING, "name", "replace") and "=" in source:
        source, words = None, [source, *words]
    options = _options(call, words, "name", "replace")
    name, forced = options.pop("name", None), options.pop("replace")
    if source is None:
        library.check_name(name)
        return show_upload_button(name, options, forced)
    value = call.namespace.get(source)  # a dataset, if this line has imported the folder before
    if source in call.namespace and not isinstance(value, Dataset) and not os.path.isfile(source):
        source, name = (
            value,
            name if isinstance(value, str | os.PathLike) else name or source.strip("_") or None,
        )
    dataset = import_dataset(source, name, replace=forced, **options)
    if hint := bind(dataset, call.namespace):
        print(hint)
    return show_dataset(dataset, preview=True) if call.args.preview else dataset


@command("datasets", examples=["%oryx datasets"])
def datasets(call: Call) -> Any:
    """List the project's datasets."""
    if not (found := oryxnb.list_datasets()):
        print("For an upload button: %oryx import")
    return found


@command(
    "summary",
    argument(
        "target", nargs="+", metavar="TARGET", help="a task and its parameters, a dataset, a frame or a file"
    ),
    argument("--by", action="append", metavar="COLUMN", help="summarise each group too; may be repeated"),
    argument("--output", help="which of a task's outputs, if it has several"),
    *_READING.values(),
    examples=[
        "%oryx summary Delays origin=JFK",
        "%oryx summary sales --by region",
        "%oryx summary sales.csv",
    ],
)
def summary(call: Call) -> Any:
    """Summarise a task's output, a dataset, a frame or a file. A task is run first if it needs to be."""
    from oryxnb.store import Target

    words, columns = call.args.target, slice(None)
    if found := _COLUMNS.fullmatch(words[-1]):
        words[-1:], columns = (
            filter(None, [found[1]]),
            slice(int(found[2] or 0), int(found[3]) if found[3] else None),
        )
    if not words:
        raise UsageError("Say what to summarise, as in: %oryx summary sales [100:200]")
    table = _table_named(call)
    is_task = isinstance(table, Target)
    return oryxnb.summarize(table, call.args.by, **_options(call, [] if is_task else words[1:]))[columns]


def _table_named(call: Call) -> Any:
    from oryxnb.basics import is_url
    from oryxnb.datasets import Dataset, UnknownDatasetError
    from oryxnb.notebook.subject import is_target

    first = call.args.target[0]
    value = call.namespace.get(first)
    if first in call.namespace and (isinstance(value, Dataset) or not is_target(value)):
        return value
    has_parameters = any(word.partition("=")[0] not in _READING for word in call.args.target[1:])
    if value is None and not (has_parameters and first.isidentifier()):
        if is_url(first) or os.path.isfile(os.path.expanduser(first)):
            return first
        with suppress(UnknownDatasetError):
            return oryxnb.get_dataset(first)
        if os.path.isdir(first):
            return first
        if not first.isidentifier() and first.partition(".")[0].partition("(")[0] not in call.namespace:
            return first  # it can only be a file, and the error will say that there is none
    flow = call.workflow()
    flow.run()
    outputs = flow.output()
    if isinstance(outputs, dict) and call.args.output in map(str, outputs):
        outputs = next(output for name, output in outputs.items() if str(name) == call.args.output)
    if isinstance(outputs, dict | list):
        names = (
            f"Choose one with --output: {', '.join(map(str, outputs))}."
            if isinstance(outputs, dict)
            else "Name one of its tasks."
        )
        raise UsageError(f"{first} has several outputs. {names}")
    return outputs


@command(
    "sql",
    argument("name", nargs="?", metavar="NAME", help="make the cell a cached task with this name"),
    examples=[
        "%%oryx sql\nSELECT count(*) FROM sales",
        "%%oryx sql large\nSELECT * FROM sales WHERE amount > $floor",
    ],
    cell=True,
)
def sql(call: Call) -> Any:
    """Query datasets, tasks' outputs and frames by name, with DuckDB. $name is a variable."""
    from oryxnb.datasets.sql_cells import SqlTask, run_sql, sql_task
    from oryxnb.notebook.subject import Subject

    def workflow_of(task: Any) -> Any:
        return Subject(call.namespace, task=task).workflow()

    if (name := call.args.name) is None:
        return run_sql(call.cell, call.namespace, workflow_of)
    before = call.namespace.get(name, SqlTask)
    task = sql_task(name, call.cell, call.namespace)
    if not (isinstance(before, type) and issubclass(before, SqlTask)):
        print(f"{name} now names this query, and no longer the {_kind_of(before)} that it held.")
    try:
        flow = workflow_of(task)
    except ParameterError as error:
        return print(f"{name} is a task. {error}")
    flow.run()
    return flow.outputLoad()


def _kind_of(value: Any) -> str:
    from oryxnb.notebook.subject import is_target

    return "task" if isinstance(value, type) and is_target(value) else type(value).__name__
