"""What `%oryx on` keeps from one cell to the next."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import islice
from typing import Any

from oryxnb.cells.watching import Watched
from oryxnb.fingerprint import secrets
from oryxnb.store.cell_results import CellResults
from oryxnb.store.location import locate_cells

DEFAULT_CAP = 5e9  # bytes


class CellCache:
    def __init__(self) -> None:
        self.is_on, self.cap = False, DEFAULT_CAP
        self._folder = os.getcwd()
        self._stores: dict[str, CellResults] = {}
        self._searched: set[str] = set()
        self._private: set[str] = set()  # what cells have read from the environment or a prompt

    @property
    def store(self) -> CellResults:
        folder = locate_cells(self._folder)
        if folder not in self._stores or not os.path.isdir(folder):  # deleting the folder clears the cache
            self._stores[folder] = CellResults(folder)
        return self._stores[folder]

    def note_private(self, watched: Watched, bound: list[Any]) -> None:
        names = [read.removeprefix("variable:") for read in watched.reads if read.startswith("variable:")]
        values = [os.environ.get(name, "") for name in names]
        self._private.update(each for each in values if len(each) >= 6 and not os.path.exists(each))
        self._private.update(secrets.secrets_in_files(watched.reads))
        inner = [item for each in bound if type(each) is dict for item in islice(each.values(), 1000)]
        texts = [each for each in [*bound, *inner] if type(each) is str and 4 <= len(each) < 10_000]
        if watched.prompts:
            self._private.update(texts)
        elif any(map(secrets.is_secret_name, names)):  # it may have encoded one, or built it into a URL
            self._private.update(filter(secrets.holds_secret, texts))

    def secrets(self, sources: Iterable[str], namespace: dict[str, Any]) -> list[str]:
        for source in set(sources) - self._searched:
            secrets.source_to_store(source)  # which notes the passwords in it
            self._searched.add(source)
        named = [(k, v) for k, v in namespace.items() if type(v) is str and secrets.is_secret_name(str(k))]
        return [*self._private, *secrets.known_secrets(named)]
