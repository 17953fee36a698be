"""Digests of a dataset's source and of its settings."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

if TYPE_CHECKING:
    import pyarrow as pa


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def digest_of(plain_data: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(plain_data, sort_keys=True, default=str).encode())


def digest_arrow(table: pa.Table) -> str:
    hasher = xxhash.xxh3_128(table.schema.serialize())
    for batch in table.to_batches(1 << 17):
        hasher.update(batch.serialize())
    return hasher.hexdigest()
