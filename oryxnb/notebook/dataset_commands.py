"""`%oryx summary`, `%oryx import`, `%oryx datasets` and `%%oryx sql`."""

from __future__ import annotations

import os
from typing import Any

import oryxnb
from oryxnb.notebook.commands import Call, argument, command

_READING = {
    "encoding": argument("--encoding", help="the text's encoding, if it is not UTF-8"),
    "sep": argument("--sep", help="the separator: one character, or tab"),
    "sheet": argument("--sheet", help="the workbook's sheet, by name"),
    "header_row": argument("--header-row", metavar="N", help="counted from 1; false if there is no header"),
    "totals": argument("--totals", metavar="true|false", help="is the last row a totals row?"),
    "decimal": argument("--decimal", metavar=".|,", help="the decimal mark"),
    "dayfirst": argument("--dayfirst", nargs="?", const="true", metavar="true|false", help="for 03/04/2024"),
    "missing": argument("--missing", action="append", help="a spelling that means no value; may be repeated"),
    "text": argument("--text", action="append", metavar="LABEL", help="a column to keep as it is written"),
    "format": argument("--format", help="csv, tsv, excel, json, jsonl or parquet"),
}


def _reading_options(call: Call) -> dict[str, Any]:
    from oryxnb.datasets.importing import plain_options
    from oryxnb.tables import ReadOptions

    given = {name: value for name in _READING if (value := getattr(call.args, name)) is not None}
    return plain_options(ReadOptions.from_text(given))


@command(
    "import",
    argument(
        "source", nargs="?", metavar="FILE", help="a path, a URL or a frame; without it, an upload button"
    ),
    argument("--name", help="the dataset's name; by default the file's"),
    *_READING.values(),
    examples=[
        "%oryx import sales.csv",
        "%oryx import export.csv --name sales --dayfirst true",
        "%oryx import",
    ],
)
def import_(call: Call) -> Any:
    """Import a table in the background, and show its summary.

    The dataset's name becomes a variable too, unless that holds something else.
    """
    from oryxnb.datasets import Dataset, import_dataset

    source, name, options = call.args.source, call.args.name, _reading_options(call)
    if source is None:
        from oryxnb.notebook.dataset_upload import UploadButton

        return UploadButton(name, options).show()
    if source in call.namespace and not os.path.isfile(source):
        value = call.namespace[source]
        source, name = (
            value,
            name if isinstance(value, str | os.PathLike) else name or source.strip("_") or None,
        )
    dataset = import_dataset(source, name, **options)
    if dataset.name.isidentifier() and isinstance(call.namespace.get(dataset.name, dataset), Dataset):
        call.namespace[dataset.name] = dataset
    return dataset


@command("datasets", examples=["%oryx datasets"])
def datasets(call: Call) -> Any:
    """List the project's datasets."""
    return oryxnb.list_datasets()
