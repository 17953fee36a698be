"""A bucket's records: a folder of batches, each written once under a name of its own.

A batch is a set of facts, and the store is the union of its batches, in any order. So writers need no lock,
and any machine may replace several batches by one that holds all of their facts.
"""

from __future__ import annotations

import base64
import gzip
import json
import os
import re
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oryxnb.errors import StoreError
from oryxnb.fingerprint.files import RECORDS_FOLDER
from oryxnb.fingerprint.secrets import scrub
from oryxnb.fingerprint.values import digest_text
from oryxnb.store.bucket import Bucket, at_once
from oryxnb.store.database import FORMAT
from oryxnb.store.location import Location
from oryxnb.store.records import RunRecord

_FOLDER = f"{RECORDS_FOLDER}/records"
_NAME = re.compile(r"\d{20}-[0-9a-f]{16}\.json\.gz")
_SETS = ("resets", "undone", "removed", "spilled")


class TeamUse(NamedTuple):
    user: str  # a digest of a machine, and of a notebook or script there
    roots: str
    noted_ns: int  # the latest stands
    records: str


def record_id(record: RunRecord) -> str:
    """The same on every machine. A result that was accepted under other code or libraries gets another."""
    libraries = record.reads.get("libraries:", "")
    return digest_text(f"{record.task} {record.created_ns} {record.code} {record.wiring} {libraries}")


@dataclass
class Batch:
    records: dict[str, RunRecord] = field(default_factory=dict)  # by `record_id`
    texts: dict[str, str] = field(default_factory=dict)
    uses: dict[tuple[str, str], TeamUse] = field(default_factory=dict)
    resets: set[tuple[str, int]] = field(default_factory=set)  # a task, and the reset's number
    undone: set[tuple[str, int]] = field(default_factory=set)
    removed: set[tuple[str, int]] = field(default_factory=set)  # a task, and when the result was made
    spilled: set[tuple[str, int, str]] = field(default_factory=set)  # those two, and the files made later
    replaces: list[str] = field(default_factory=list)  # the batches that were merged into this one

    def note_use(self, use: TeamUse) -> None:
        self.uses[use.user, use.roots] = max(use, self.uses.get((use.user, use.roots), use))

    @classmethod
    def union(cls, batches: Iterable[Batch]) -> Batch:
        whole = cls()
        for batch in batches:
            for name in ("records", "texts", *_SETS):
                getattr(whole, name).update(getattr(batch, name))
            for use in batch.uses.values():
                whole.note_use(use)
            whole.replaces += batch.replaces
        return whole

    def encode(self) -> bytes:
        content: dict[str, Any] = {name: sorted(getattr(self, name)) for name in _SETS}
        content["records"] = {
            key: each._asdict()
            | {"blob": None if each.blob is None else base64.b64encode(each.blob).decode()}
            for key, each in self.records.items()
        }
        content |= {"texts": self.texts, "uses": list(self.uses.values()), "replaces": self.replaces}
        return gzip.compress(json.dumps({"format": FORMAT, **content}).encode(), 6)

    @classmethod
    def decode(cls, content: dict[str, Any]) -> Batch:
        batch = cls(texts=content["texts"], replaces=content["replaces"])
        for name in _SETS:
            getattr(batch, name).update(map(tuple, content[name]))
        for key, each in content["records"].items():
            blob = None if each["blob"] is None else base64.b64decode(each["blob"])
            batch.records[key] = RunRecord(**each | {"blob": blob})
        for use in content["uses"]:
            batch.note_use(TeamUse(*use))
        return batch


class Batches:
    def __init__(self, location: Location) -> None:
        self.bucket = Bucket(location.outputs.rpartition("/")[0])
        self.sizes: dict[str, int] = {}  # of each batch, when they were last listed

    def look(self) -> None:
        found = self.bucket.list(_FOLDER)
        self.sizes = {name: info["size"] for name, info in found.items() if _NAME.fullmatch(name)}

    def read(self, names: list[str]) -> dict[str, Batch]:
        """Without those that have been merged into another since they were listed."""
        return {name: batch for name, batch in zip(names, at_once(self._read, names), strict=True) if batch}

    def _read(self, name: str) -> Batch | None:
        place = scrub(f"{self.bucket.url}/{_FOLDER}/{name}")
        try:
            content = json.loads(
                gzip.decompress(self.bucket.read(f"{_FOLDER}/{name}", self.sizes[name] or None))
            )
            if content["format"] > FORMAT:
                raise StoreError(
                    f"{place} is in format {content['format']}, and this oryxnb reads format {FORMAT}. "
                    "Upgrade oryxnb, as a colleague has."
                )
            return Batch.decode(content)
        except FileNotFoundError:
            return None
        except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
            # Passing over it could hide a reset.
            raise StoreError(
                f"The records in {place} are damaged ({error}). Restore that file, or delete it: "
                "each machine that had read it shares its results and resets again when it next runs."
            ) from error

    def write(self, batch: Batch) -> str:
        # A merged batch sorts after its parts, so a listing of several pages that misses one finds it.
        number = max([time.time_ns(), *(int(name[:20]) + 1 for name in batch.replaces)])
        name, data = f"{number:020}-{os.urandom(8).hex()}.json.gz", batch.encode()
        self.bucket.write(f"{_FOLDER}/{name}", data)
        self.sizes[name] = len(data)
        return name

    def delete(self, names: list[str]) -> None:
        at_once(self.bucket.delete, [f"{_FOLDER}/{name}" for name in names])
        for name in names:
            self.sizes.pop(name, None)
