"""The line of code that repeats an import."""

from __future__ import annotations

import json
import keyword
import os
from pathlib import Path
from typing import Any

from oryxnb.datasets import Dataset
from oryxnb.datasets.dataset import Origin


def can_be_variable(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def bind(dataset: Dataset, namespace: dict[str, Any]) -> str:
    """Make its name a variable, or else give a sentence on how to get it."""
    name, held = dataset.name, namespace.get(dataset.name, dataset)
    if can_be_variable(name) and isinstance(held, Dataset) and held.name == name:
        namespace[name] = dataset
        return ""
    cause = (
        f"The variable {name} holds something else."
        if name in namespace
        else f"{name!r} can't be a variable."
    )
    return f"{cause} To get the dataset: import oryxnb; oryxnb.get_dataset({name!r})"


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
        if variable[0] != "_" and isinstance(held, Dataset) and held.name == name
    ]
    if holders or (can_be_variable(name) and name not in namespace):
        call = f"{[*holders, name][0]} = {call}"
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
