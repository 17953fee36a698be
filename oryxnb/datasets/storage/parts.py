"""The files of a folder's dataset: how each was read, and which of the stored rows are its own."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oryxnb.datasets.digests import digest_of


@dataclass(frozen=True)
class Part:
    name: str
    stamp: str | None
    digest: str
    rows: int
    layout: str  # the Arrow schema that the file has when it is read alone, in hex
    notes: list[str]
    reading: dict[str, Any]
    as_text: list[str | int] = field(default_factory=list)  # columns whose type differs in other files
    start: int = 0
    units: dict[str, str] = field(default_factory=dict)  # by label, for columns of numbers
    borrowed: dict[str, Any] = field(default_factory=dict)  # options that only the other files could tell


def digest_of_files(digests: dict[str, str]) -> str:
    return digest_of(["files", digests])


def save_parts(folder: Path, parts: list[Part]) -> Path:
    layouts = {layout: at for at, layout in enumerate(dict.fromkeys(part.layout for part in parts))}
    entries = [{**vars(part), "layout": layouts[part.layout]} for part in parts]
    (path := folder / "files.json").write_text(json.dumps([list(layouts), entries]), "utf-8")
    return path


def load_parts(folder: Path) -> dict[str, Part]:
    """By name. Without them, every file is read again."""
    try:
        layouts, entries = json.loads((folder / "files.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return {entry["name"]: Part(**{**entry, "layout": layouts[entry["layout"]]}) for entry in entries}
