"""Settings that a cell gives an installed library, and that change what tasks compute."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from oryxnb.fingerprint.modules import when_imported


def _pandas_options(pandas: Any) -> dict[str, Any]:
    found = {}
    pending = [
        (name, getattr(pandas.options, name, None)) for name in ("compute", "display", "future", "mode")
    ]
    for name, value in pending:
        if isinstance(value, type(pandas.options)):
            pending += [(f"{name}.{key}", getattr(value, key)) for key in dir(value)]
        else:
            found[name] = value
    return found


def _set_pandas_options(pandas: Any, options: dict[str, Any]) -> None:
    present = _pandas_options(pandas)
    for name, value in options.items():
        if present.get(name, value) != value:
            pandas.set_option(name, value)


def _rc_params(matplotlib: Any) -> dict[str, Any]:
    return {
        name: matplotlib.rcParams[name]
        for name in matplotlib.rcParams
        if name not in ("backend", "interactive")
    }


def _print_options(numpy: Any) -> dict[str, Any]:
    return {name: value for name, value in numpy.get_printoptions().items() if value is not None}


# Module -> how to read its settings, and how to set them.
_LIBRARIES: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    "pandas": (_pandas_options, _set_pandas_options),
    "numpy": (_print_options, lambda numpy, options: numpy.set_printoptions(**options)),
    "sklearn": (lambda sklearn: sklearn.get_config(), lambda sklearn, options: sklearn.set_config(**options)),
    "matplotlib": (_rc_params, lambda matplotlib, options: matplotlib.rcParams.update(options)),
    "decimal": (lambda decimal: decimal.getcontext(), lambda decimal, context: decimal.setcontext(context)),
}
# The few that count in the key of a task which names the library. Most others only change how things print.
_IN_KEYS: dict[str, Callable[[Any], Any]] = {
    "sklearn": lambda sklearn: sklearn.get_config().get("transform_output"),
    "decimal": lambda decimal: (decimal.getcontext().prec, decimal.getcontext().rounding),
}


def settings_behind(value: Any) -> tuple[str, Any] | None:
    """The library that a module, class or function comes from, and its settings, if those count."""
    name = (
        value.__name__
        if type(value) is type(sys)
        else getattr(value if callable(value) else type(value), "__module__", "")
    )
    library = str(name).partition(".")[0]
    return (
        (library, _IN_KEYS[library](sys.modules[library]))
        if library in _IN_KEYS and library in sys.modules
        else None
    )


def read_all() -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # some options are deprecated
        return {
            name: read(sys.modules[name]) for name, (read, _) in _LIBRARIES.items() if name in sys.modules
        }


def apply_all(options: dict[str, Any]) -> None:
    """In a worker. A library that is not loaded gets its settings if it ever is."""
    for name, values in options.items():
        when_imported(name, partial(_apply, name, values))


def _apply(name: str, values: Any, module: Any) -> None:
    # A worker with another version of the library may lack an option.
    with warnings.catch_warnings(action="ignore"), suppress(TypeError, KeyError, AttributeError):
        _LIBRARIES[name][1](module, values)
