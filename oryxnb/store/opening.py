"""The records of a store, whether it is a folder or a bucket."""

from __future__ import annotations

from oryxnb.store.database import Database
from oryxnb.store.location import Location


def open_records(location: Location) -> Database:
    """A bucket's are brought up to date, which takes one request if nothing is new."""
    if not location.is_remote:
        return Database(location.records)
    from oryxnb.store.shared import SharedDatabase

    return SharedDatabase(location)
