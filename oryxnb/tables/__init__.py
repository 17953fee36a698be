"""Reads table files as people really save them: a stream of typed Arrow batches, and notes.

    with open_table("sales.csv", ReadOptions(dayfirst=True)) as table:
        table.schema              # the file's labels (they may repeat, or be empty) and one type for each
        table.notes               # what was skipped or decided, as sentences
        table.report              # the options that were used, and those that each doubt is about
        for batch in table.batches():
            ...

The source is a path, an fsspec URL or an open file. `open_table` looks at every row before it settles a
column's type, so all batches have the same schema, and any `TableError` about the content comes before the
first batch. A large text file is therefore parsed twice, in bounded memory. A caller that can undo its work
may take the rows during the first pass, as a `draft`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oryxnb.tables.errors import AmbiguityError, TableError
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.report import Doubt, Report

if TYPE_CHECKING:
    from oryxnb.tables.opening import open_table
    from oryxnb.tables.table import Table

__all__ = ["AmbiguityError", "Doubt", "ReadOptions", "Report", "Table", "TableError", "open_table"]


def __getattr__(name: str) -> Any:
    """Options, errors and slugs can be had without loading Arrow."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.opening"), name)
