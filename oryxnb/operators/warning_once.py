"""A chunk may be tried hundreds of times, and pandas would repeat its warning at each."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any


@contextmanager
def warning_once(shown: set[tuple[Any, str]]) -> Iterator[None]:
    """Filters are left alone, so a warning that is set to be an error stays one."""
    show, threads = warnings.showwarning, {get_ident()}

    def show_if_new(message: Any, category: Any, *rest: Any, **options: Any) -> None:
        if get_ident() in threads:
            if (category, str(message)) in shown:
                return
            shown.add((category, str(message)))
        show(message, category, *rest, **options)

    warnings.showwarning = show_if_new
    try:
        yield
    finally:
        threads.clear()  # another thread's flow may still hold the function
        if warnings.showwarning is show_if_new:
            warnings.showwarning = show
