"""Columns that a chunk has only because of records that were set aside."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oryxnb.basics import is_frame
from oryxnb.operators.records import Context
from oryxnb.operators.step import Execute, Step

if TYPE_CHECKING:
    from oryxnb.operators.sources import Source


def without_strays(write: Execute, source: Source, steps: list[Step]) -> Execute:
    """A writer's `execute`, which stores no such column. Other operators keep it, as they may read it."""

    def is_stray(name: Any, cells: Any) -> bool:
        if cells.notna().any():
            return False
        holders = sum(name in record for record in source.chunk)
        failed = [each.record for step in steps for each in step.failures[seen.get(step, 0) :]]
        gone = sum(type(record) is dict and record.get(name) is not None for record in failed)
        return 0 < holders <= gone and holders < len(source.chunk)

    seen: dict[Step, int] = {}  # how many failures came before this chunk
    source.on_chunk.append(lambda: seen.update({step: len(step.failures) for step in steps}))

    def execute(data: Any, context: Context) -> Any:
        kept = data
        if is_frame(data) and any(len(step.failures) > seen.get(step, 0) for step in steps):
            kept = data.drop(columns=[name for name, cells in data.items() if is_stray(name, cells)])
        write(kept, context)
        return data, context

    return execute
