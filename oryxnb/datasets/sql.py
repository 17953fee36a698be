"""One DuckDB query over datasets, stored outputs and frames."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from oryxnb.datasets.database import batches_of, connect, identifier, literal_path
from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.frames import column_names, snapshot, to_pandas
from oryxnb.datasets.outputs import parquet_file_of
from oryxnb.fingerprint.recorder import unseen
from oryxnb.store import Target
from oryxnb.tables.slugs import unique_slugs

if TYPE_CHECKING:
    import pandas as pd

_WORD = r'"(?:[^"]|"")+"|\w+'
_NOT_CODE = re.compile(r"""("(?:[^"]|"")*")|'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/""", re.S)
_AFTER_FROM = re.compile(rf"\b(?:from|join|pivot|unpivot|pivot_wider|pivot_longer)\s+({_WORD})", re.I)
_HIDDEN = re.compile(r"__index_level_\d+__")


class QueryError(DatasetError):
    """DuckDB refused a query."""

    def __init__(self, message: str, absent_table: str | None = None) -> None:
        super().__init__(message)
        self.absent_table = absent_table


class Query:
    def __init__(self, text: str) -> None:
        import duckdb

        self.text = text
        self._code = _NOT_CODE.sub(lambda found: found[1] or " ", text)
        with unseen(), connect() as database:
            try:
                statements = database.extract_statements(text)
            except duckdb.Error as error:
                raise QueryError(str(error)) from None
            (tree,) = database.execute("SELECT json_serialize_sql(?::VARCHAR)", [text]).fetchone()
        is_one = len([part for part in self._code.split(";") if part.strip()]) == 1
        if not is_one or statements[-1].type.name not in ("SELECT", "MULTI"):  # a PIVOT is a MULTI
            raise QueryError("The cell must hold one query that gives rows, such as: SELECT * FROM sales")
        self.variables = sorted({name for statement in statements for name in statement.named_parameters})
        parsed = json.loads(tree)
        # DuckDB gives no syntax tree for a PIVOT, which it splits into several statements.
        found = (
            map(_unquoted, _AFTER_FROM.findall(self._code)) if parsed["error"] else _tables_in(parsed, set())
        )
        self.tables = list({name.lower(): name for name in found}.values())

    def run(self, tables: dict[str, Any], variables: dict[str, Any]) -> pd.DataFrame:
        import duckdb

        with connect() as database:
            try:
                for name, table in tables.items():
                    self._add_view(database, name, table)
                result = database.sql(self.text, params=variables or None)
                rows = batches_of(result, 1 << 17).read_all()
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                absent = re.search(r"Table with name (.+) does not exist", str(error))
                raise QueryError(str(error), absent[1] if absent else None) from None
        columns = [_as_pandas_has_it(column) for column in rows.columns]
        return to_pandas(pa.table(columns, names=column_names(rows.column_names)))

    def _add_view(self, database: Any, name: str, table: Any) -> None:
        import pyarrow.parquet as pq

        path = (
            table.path
            if isinstance(table, Dataset)
            else parquet_file_of(table)
            if isinstance(table, Target)
            else None
        )
        with unseen():  # what is behind these files counts already
            if isinstance(path, Path):
                source = f"read_parquet({literal_path(path)}, hive_partitioning = false)"
                labels = pq.read_schema(path).names
            else:
                rows = snapshot(table.load() if isinstance(table, Target) else table)[0]
                source, labels = identifier(f"rows of {name}"), column_names(rows.column_names)
                database.register(f"rows of {name}", rows.rename_columns(list(map(str, range(len(labels))))))
            columns = ", ".join(f"#{at} AS {identifier(name)}" for at, name in self._column_names(labels))
            database.execute(f"CREATE VIEW {identifier(name)} AS SELECT {columns} FROM {source}")

    def _column_names(self, labels: list[str]) -> Iterator[tuple[int, str]]:
        """By position from 1. A column goes by its label, or by its slug if the query calls it that."""
        words = set(map(_unquoted, re.findall(_WORD, self._code)))
        folded, seen = {word.lower() for word in words}, set()
        for at, (label, slug) in enumerate(zip(labels, unique_slugs(labels), strict=True), 1):
            if _HIDDEN.fullmatch(label):
                continue
            label = slug if label.lower() in seen else label  # SQL can't tell Total from total
            seen.add(label.lower())
            if slug == label.lower():
                yield at, slug if slug in words and label not in words else label
            else:
                yield from (
                    (at, name)
                    for name in [each for each in (label, slug) if each.lower() in folded] or [label]
                )


def _tables_in(node: Any, defined: set[str]) -> Iterator[str]:
    """The tables in DuckDB's syntax tree, less those that a WITH clause defines where they are used."""
    if isinstance(node, dict):
        if node.get("type") == "RECURSIVE_CTE_NODE":
            defined = defined | {node["cte_name"].lower()}
        for entry in (node.get("cte_map") or {}).get("map", ()):
            yield from _tables_in(entry["value"], defined)
            defined = defined | {entry["key"].lower()}
        if node.get("type") == "BASE_TABLE" and (
            node.get("schema_name") or node["table_name"].lower() not in defined
        ):
            yield node["table_name"]
        node = [child for key, child in node.items() if key != "cte_map"]
    for child in node if isinstance(node, list) else ():
        yield from _tables_in(child, defined)


def _unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if word.startswith('"') else word


def _as_pandas_has_it(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A sum of integers comes as a decimal, which pandas would hold as slow Python objects."""
    if not pa.types.is_decimal(column.type):
        return column
    try:
        return column.cast(pa.string()).cast(pa.float64() if column.type.scale else pa.int64())
    except pa.ArrowInvalid:  # too long for 64 bits, so it stays exact and slow
        return column
