"""One DuckDB query over datasets, stored outputs and frames."""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oryxnb.datasets.database import batches_of, connect, identifier, literal, literal_path
from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.frames import column_names, snapshot, to_pandas
from oryxnb.datasets.outputs import parquet_file_of
from oryxnb.datasets.pandas_types import as_text, is_from_pandas, teach_arrow
from oryxnb.datasets.schema import is_text
from oryxnb.datasets.sql.columns import ColumnNames
from oryxnb.store import Target
from oryxnb.tracking.recorder import unseen

if TYPE_CHECKING:
    import pandas as pd

_WORD = r'"(?:[^"]|"")+"|\w+'
_NOT_CODE = re.compile(r"""("(?:[^"]|"")*")|'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/""", re.S)
_AFTER_FROM = re.compile(rf"\b(?:from|join|pivot|unpivot|pivot_wider|pivot_longer)\s+({_WORD})", re.I)
_ALIAS = re.compile(rf"\bas\s+(?:{_WORD})", re.I)
_LISTING = re.compile(r"\s*(show(\s+all)?\s+tables|show|describe)[\s;]*", re.I)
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
        self._tree = {} if parsed["error"] else parsed["statements"][0]["node"]
        found = (
            _tables_in(self._tree, set()) if self._tree else map(_unquoted, _AFTER_FROM.findall(self._code))
        )
        self.lists_tables = bool(_LISTING.fullmatch(self._code))
        self.tables = list({name.lower(): name for name in found}.values())

    def run(self, tables: dict[str, Any], variables: dict[str, Any]) -> pd.DataFrame:
        import duckdb

        names = ColumnNames(set(map(_unquoted, re.findall(_WORD, _ALIAS.sub(" ", self._code)))), self._tree)
        with connect() as database:
            try:
                for name, table in tables.items():
                    _add_view(database, name, table, names)
                result = database.sql(self.text, params=variables or None)
                rows = batches_of(result, 1 << 17).read_all()
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                absent = re.search(r"Table with name (.+) does not exist", str(error))
                raise QueryError(str(error), absent[1] if absent else None) from None
        kept = dict(names.in_result(rows.column_names))
        columns = [_as_pandas_has_it(rows.column(at)) for at in kept]
        return to_pandas(pa.table(columns, names=column_names(list(kept.values()))))


def _add_view(database: Any, name: str, table: Any, names: ColumnNames) -> None:
    is_output = isinstance(table, Target)
    path = (
        table.current_path() if isinstance(table, Dataset) else parquet_file_of(table) if is_output else None
    )
    with unseen():  # what is behind these files counts already
        teach_arrow()
        if path:
            schema = pq.read_schema(path)
            sources = [f"read_parquet({literal_path(path)}, hive_partitioning = false)"]
            loaded = {
                at: pq.read_table(path, columns=[field.name], partitioning=None).column(0)
                for at, field in enumerate(schema)
                if _is_lost_in_parquet(field.type)
            }
        else:
            rows = snapshot(table.load() if is_output else table)[0]
            schema, sources, loaded = rows.schema, [], dict(enumerate(rows.columns))
        values = [f"#{at + 1}" for at in range(len(schema))]
        for position, (at, column) in enumerate(loaded.items(), len(schema) * len(sources) + 1):
            loaded[at] = column = (
                pa.chunked_array([as_text(column)]) if is_from_pandas(column.type) else column
            )
            values[at] = _in_its_order(f"#{position}", column)
        if loaded:
            database.register(f"rows of {name}", pa.table({str(at): each for at, each in loaded.items()}))
            sources.append(identifier(f"rows of {name}"))
        labels = ["index" if _HIDDEN.fullmatch(label) else label for label in schema.names]
        columns = ", ".join(
            f"{values[at]} AS {identifier(called)}"
            for at, called in names.in_view(column_names(labels))
            if not (_HIDDEN.fullmatch(schema.names[at]) and pa.types.is_integer(schema.types[at]))
        )
        source = " POSITIONAL JOIN ".join(sources)
        database.execute(f"CREATE VIEW {identifier(name)} AS SELECT {columns} FROM {source}")


def _is_lost_in_parquet(kind: pa.DataType) -> bool:
    """Only Arrow's own schema in the file says what such a column is, and DuckDB does not read that."""
    return is_from_pandas(kind) or pa.types.is_duration(kind) or getattr(kind, "ordered", False)


def _in_its_order(value: str, column: pa.ChunkedArray) -> str:
    """As plain text, the bin (100, 200] would sort before (20, 100]."""
    if not (getattr(column.type, "ordered", False) and is_text(column.type.value_type) and len(column)):
        return value
    labels = column.unify_dictionaries().chunk(0).dictionary.to_pylist()
    return f"{value}::ENUM({', '.join(map(literal, labels))})" if labels else value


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
        if node.get("type") == "SHOW_REF" and node.get("show_type") == "SHOW" and node["table_name"]:
            yield _unquoted(node["table_name"])
        node = [child for key, child in node.items() if key != "cte_map"]
    for child in node if isinstance(node, list) else ():
        yield from _tables_in(child, defined)


def _unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if word.startswith('"') else word


def _as_pandas_has_it(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas would hold a decimal, such as a sum of integers, and an INTERVAL as slow Python objects."""
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_interval(column.type):
        return _as_duration(column)
    if not pa.types.is_decimal(column.type):
        return column
    try:
        return column.cast(pa.string()).cast(pa.float64() if column.type.scale else pa.int64())
    except pa.ArrowInvalid:  # too long for 64 bits, so it stays exact and slow
        return column


def _as_duration(column: pa.ChunkedArray) -> Any:
    spans = column.combine_chunks()
    missing = spans.is_null().to_numpy(zero_copy_only=False)
    layout = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    parts = np.frombuffer(spans.buffers()[1] or b"", layout, len(spans), spans.offset * layout.itemsize)
    if parts["months"][~missing].any():  # a month has no fixed length
        return pa.array(
            span and f"{span.months} months {dt.timedelta(span.days, microseconds=span.nanoseconds // 1000)}"
            for span in spans.to_pylist()
        )
    microseconds = parts["days"].astype("i8") * 86_400_000_000 + parts["nanoseconds"] // 1000
    return pa.array(microseconds, pa.duration("us"), mask=missing)
