"""What of a record goes to the bucket: nothing that is secret, or that only this machine could use."""

from __future__ import annotations

import json
import os
import re

from oryxnb.fingerprint.secrets import without_passwords
from oryxnb.store.location import Location
from oryxnb.store.migration import OLD_FORMAT
from oryxnb.store.records import UNCHECKED, RunRecord, write_notes

_THIS_STORE = '"<this store>"'


def _place(location: Location) -> str:
    """As the read of a task that another one loaded spells it."""
    return json.dumps([os.path.relpath(location.records), location.outputs])[1:-1]


def for_the_team(record: RunRecord, location: Location) -> RunRecord | None:
    """None for a record that stays on this machine. That it is not kernel-only is the caller's to know."""
    is_in_memory = record.blob is None and not all(output.file for output in record.outputs)
    if not record.digest or is_in_memory or not record.reads.keys().isdisjoint([OLD_FORMAT, "project:"]):
        return None
    reads, place = {}, _place(location)
    for read, state in record.reads.items():
        read = read.replace(place, _THIS_STORE)
        # A signed URL has its secret in the query, under any name.
        if without_passwords(read) != read or re.search(r"://\S*\?", read) or read.startswith("disturbed:"):
            return None
        reads[read] = "" if read.startswith(UNCHECKED) else state
    # What a task prints may be anything that it holds, such as a token from a TaskCache.
    return record._replace(annotations=write_notes(record.notes | {"reads": reads, "log": None}))


def for_this_machine(record: RunRecord, location: Location) -> RunRecord:
    if not record.annotations or "<this store>" not in record.annotations:
        return record
    place = _place(location)
    return record.noting(reads={read.replace(_THIS_STORE, place): now for read, now in record.reads.items()})
