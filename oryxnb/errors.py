"""The root exception, and the pieces that error messages share."""

from __future__ import annotations

import importlib
import shlex
from collections.abc import Iterable
from types import ModuleType

from oryxnb.kernel import kernel


class OryxError(RuntimeError):
    """Anything that oryxnb refuses or can't do. The message names the cause and the next step."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback: our own frames tell the user nothing.
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class ParameterError(OryxError, ValueError):
    """A parameter is missing, unknown, or has a value that its type does not allow."""


class GraphError(OryxError):
    """The tasks don't form a graph that can run."""


class NotCompleteError(OryxError):
    """An output was asked for that is not current."""


class StoreError(OryxError):
    """A result can't be written or read."""


class MissingExtraError(OryxError, ImportError):
    """An optional feature needs a package that is not installed."""


class Reader:
    """Where messages are read. `file` is set by the `oryxnb` program, to the file that it was given."""

    file: str | None = None


def typed(command: str, rest: str = "") -> str:
    """A command as its reader would type it."""
    file = kernel[Reader].file
    return (
        f"oryxnb {command} {shlex.quote(file)} {rest}".strip() if file else f"%oryx {command} {rest}".strip()
    )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the near miss or else lists what there is."""
    from difflib import get_close_matches

    by_lower = {str(word).lower(): str(word) for word in known}
    close = get_close_matches(name.lower(), by_lower, n=5)
    close.sort(key=lambda word: sorted(word) != sorted(name.lower()))  # swapped letters first
    if close:
        return f" Did you mean {by_lower[close[0]]!r}?"
    words = list(by_lower.values())
    return f" Choose from: {', '.join(words[:12])}{', ...' * (len(words) > 12)}." if words else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs {module}. In your oryxnb checkout, run: pip install ".[{extra}]"'
        ) from error
