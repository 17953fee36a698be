"""A dataset in a cell's output: progress, then the summary, in one place. It needs no widget."""

from __future__ import annotations

import keyword
import threading
import time
from collections.abc import Callable
from typing import Any

from IPython.display import DisplayHandle

from oryxnb.datasets import Dataset

_GRACE_SECONDS = 0.25  # a quick import goes straight to its summary
_REFRESH_SECONDS = 0.15


def bind(dataset: Dataset, namespace: dict[str, Any]) -> str:
    """Make its name a variable, or else give a sentence on how to get it."""
    name, held = dataset.name, namespace.get(dataset.name, dataset)
    is_usable = name.isidentifier() and not keyword.iskeyword(name)
    if is_usable and isinstance(held, Dataset) and held.name == name:
        namespace[name] = dataset
        return ""
    cause = f"The variable {name} holds something else." if is_usable else f"{name!r} can't be a variable."
    return f"{cause} To get the dataset: import oryxnb; oryxnb.get_dataset({name!r})"


def show_dataset(dataset: Dataset) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    while dataset.state == "pending" and time.monotonic() < deadline:
        time.sleep(0.01)
    place, is_pending = DisplayHandle(), dataset.state == "pending"
    place.display(bundle_of(dataset), raw=True)
    if is_pending:
        follow(dataset, place)


def follow(dataset: Dataset, place: DisplayHandle, then: Callable[[], None] = lambda: None) -> None:
    """Keep the output up to date until the import ends, while the kernel goes on to other cells."""

    def watch() -> None:
        shown, is_pending = None, True
        while is_pending:
            is_pending = dataset.state == "pending"
            if (bundle := bundle_of(dataset)) != shown:
                place.update(shown := bundle, raw=True)
            time.sleep(_REFRESH_SECONDS * is_pending)
        then()

    threading.Thread(target=watch, name=f"oryxnb view of {dataset.name}", daemon=True).start()


def bundle_of(dataset: Dataset) -> dict[str, Any]:
    return {"text/html": dataset._repr_html_(), "text/plain": repr(dataset)}
