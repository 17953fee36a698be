"""The line of code that repeats an import."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from oryxnb.cli.dataset_import import can_be_variable
from oryxnb.datasets import Dataset
from oryxnb.datasets.dataset import Origin
from oryxnb.tables.slugs import slugify


def code_for(origin: Origin, name: str, namespace: dict[str, Any]) -> dict[str, str]:
    """The code, and a sentence that says where it goes."""
    source = origin.source
    options = [f"{option}={_spell(value)}" for option, value in origin.options.items()]
    if source.private:  # only the user's own line has the credentials
        return {
            "lead": "To repeat this, give the line that imports it these options:",
            "code": ", ".join(options),
        }
    call = f"oryxnb.import_dataset({', '.join([_spell(_place(origin)), f'name={_spell(name)}', *options])})"
    holders = [
        variable
        for variable, held in list(namespace.items())
        if (variable == name or variable[0] != "_") and isinstance(held, Dataset) and held.name == name
    ]
    free = name if can_be_variable(name) else slugify(name, "dataset")
    while free in namespace:
        free += "_data"
    call = f"{[*holders, free][0]} = {call}"
    lead = (
        "To repeat this without an upload, put the file beside the notebook and run:"
        if source.kind == "upload"
        else "To repeat this whenever the notebook runs, import it with:"
    )
    return {"lead": lead, "code": call if "oryxnb" in namespace else f"import oryxnb\n{call}"}


def _place(origin: Origin) -> str:
    source = origin.source
    if not source.is_local:
        return source.location + source.pattern
    path = source.path(origin.root) / source.pattern
    return Path(path if os.path.isabs(source.location) else os.path.relpath(path)).as_posix()


def _spell(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | list) else repr(value)
