"""The records that a writer has gathered, each as it was when it passed."""

from __future__ import annotations

from collections.abc import Callable
from types import NoneType
from typing import Any

from oryxnb.operators.columns import Column, split_columns
from oryxnb.operators.records import IMMUTABLE, Record, column_records, isolate
from oryxnb.operators.step import Execute
from oryxnb.operators.unrolled import make_function

_ADD_ALIKE = """
def add_alike(data, context):
    if type(data) is dict and len(data) == {width} and not records:
        try:
            {fetches}
        except KeyError:
            return otherwise(data, context)
        if {tests}:
            cells.extend(({values},))
            if len(cells) >= most:
                when_full()
            return data, context
    return otherwise(data, context)
"""
_TEST = "(v{at}.__class__ is usual_{at} or type(v{at}) in types_{at})"


class Batch:
    """Records go in one at a time, and come out as records or as columns.

    Most streams repeat the same fields with the same unchangeable types. Once a batch has come out as
    such columns, later records that are like it need no copy: their values alone are kept.
    """

    def __init__(self, records: list[Record] | None = None) -> None:
        # Only one of these two is in use at a time.
        self._records: list[Record] = records or []
        self._cells: list[Any] = []  # the values of records that are alike, row after row
        self._types: dict[Any, set[type]] = {}  # what each field of such a record may hold
        self._usual: list[type] = []
        self.has_new_pattern = False

    def __len__(self) -> int:
        return len(self._cells) // len(self._types) if self._cells else len(self._records)

    def add(self, record: Record) -> int:
        """Add any record, and give how many are held."""
        if self._cells:
            self._records += self.take_records()
        self._records.append(isolate(record))
        return len(self._records)

    def adder(self, size: int, when_full: Callable[[], Any], otherwise: Execute) -> Execute:
        """An operator's `execute` that adds the records which fit the pattern, and passes them on."""
        self.has_new_pattern = False
        places = range(len(self._types))
        names: dict[str, Any] = {"records": self._records, "cells": self._cells, "most": size * len(places)}
        for at, (name, types) in enumerate(self._types.items()):
            names |= {f"name_{at}": name, f"usual_{at}": self._usual[at], f"types_{at}": types}
        source = _ADD_ALIKE.format(
            width=len(places),
            fetches="; ".join(f"v{at} = data[name_{at}]" for at in places),
            tests=" and ".join(_TEST.format(at=at) for at in places),
            values=", ".join(f"v{at}" for at in places),
        )
        return make_function(source, {**names, "when_full": when_full, "otherwise": otherwise})

    def take_records(self) -> list[Record]:
        if self._cells:
            return list(column_records(len(self), {name: values for name, values, _ in self.take_columns()}))
        records = self._records.copy()
        self._records.clear()
        return records

    def take_columns(self) -> list[Column]:
        if self._cells:
            width = len(self._types)
            columns = [
                Column(name, self._cells[at::width], types)
                for at, (name, types) in enumerate(self._types.items())
            ]
            self._cells.clear()
            return columns
        records = self.take_records()
        columns = split_columns(records)
        if set(map(len, records)) == {len(columns)} != {0} and all(c.types <= IMMUTABLE for c in columns):
            self._types = {name: types | {NoneType} for name, _, types in columns}
            self._usual = [next((type(v) for v in c.values if v is not None), NoneType) for c in columns]
            self.has_new_pattern = True
        return columns
