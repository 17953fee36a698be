"""What an external task stands for, when no file was put in place for it: a namesake's stored result."""

from __future__ import annotations

from oryxnb.engine.graph import Node
from oryxnb.store import RunRecord
from oryxnb.store.database import Database
from oryxnb.store.records import write_listing
from oryxnb.store.storage import Storage

NEWEST = "newest"


def stored_results(
    node: Node, database: Database, storage: Storage, is_elsewhere: bool
) -> dict[int, RunRecord]:
    """The results that fit, by version number. Equal outputs count once."""
    versions = database.versions(node.key)
    if type(wanted := node.spec.external) is int:
        versions = {wanted: versions[wanted]} if wanted in versions else {}
    else:  # a reset withdraws the results from before it
        epoch = max([*database.resets([node.key]).values(), *(each.epoch for each in versions.values()), 0])
        versions = {number: each for number, each in versions.items() if each.epoch == epoch}
    found: dict[str | None, tuple[int, RunRecord]] = {}
    for number, record in reversed(versions.items()):
        if record.digest not in found and not storage.lost(record):
            outputs = [out._replace(file=out.file and str(storage.path(out.file))) for out in record.outputs]
            found[record.digest] = (
                number,
                record._replace(listing=write_listing(tuple(outputs))) if is_elsewhere else record,
            )
        if wanted == NEWEST:
            break
    return dict(found.values())
