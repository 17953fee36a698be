"""`%oryx summary`, `%oryx import`, `%oryx datasets` and `%%oryx sql`."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Any

import oryxnb
from oryxnb.cli.commands import Call, UsageError, argument, command
from oryxnb.cli.dataset_import import ARGUMENTS, READING, options_of, start_import
from oryxnb.errors import ParameterError

_COLUMNS = re.compile(r"(.*?)\[(\d*):(\d*)\]")


@command(
    "import",
    *ARGUMENTS,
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
    from oryxnb.datasets import Dataset
    from oryxnb.notebook.datasets.view import show_dataset, show_upload_button

    dataset = start_import(call, show_upload_button)
    return (
        show_dataset(dataset, preview=True) if call.args.preview and isinstance(dataset, Dataset) else dataset
    )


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
    *READING.values(),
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
    return oryxnb.summarize(table, call.args.by, **options_of(call, [] if is_task else words[1:]))[columns]


def _table_named(call: Call) -> Any:
    from oryxnb.basics import is_url
    from oryxnb.cli.subject import is_target
    from oryxnb.datasets import Dataset, UnknownDatasetError

    first = call.args.target[0]
    value = call.namespace.get(first)
    if first in call.namespace and (isinstance(value, Dataset) or not is_target(value)):
        return value
    has_parameters = any(word.partition("=")[0] not in READING for word in call.args.target[1:])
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
    from oryxnb.cli.subject import Subject
    from oryxnb.datasets.sql.cells import SqlTask, run_sql, sql_task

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
    from oryxnb.cli.subject import is_target

    return "task" if isinstance(value, type) and is_target(value) else type(value).__name__
