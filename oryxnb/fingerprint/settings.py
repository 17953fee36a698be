"""Settings that a cell gives an installed library, and that shape what tasks compute.

Each is read as its differences from the defaults, so a library that is not imported yet has none.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from oryxnb.fingerprint.slots import Place

Values = dict[str, Any]


class Settings(NamedTuple):
    module: str
    present: Callable[[Any], Values]
    defaults: Callable[[Any], Values]
    update: Callable[[Any, Values], object]

    def read(self) -> Values:
        if (module := sys.modules.get(self.module)) is None:
            return {}
        defaults = self.defaults(module)
        return {name: v for name, v in self.present(module).items() if v != defaults.get(name, v)}

    def write(self, values: Values) -> None:
        if (module := sys.modules.get(self.module)) and (present := self.read()) != values:
            defaults = self.defaults(module)
            wanted = {
                name: values.get(name, defaults[name]) for name in defaults.keys() & {*present, *values}
            }
            self.update(module, wanted)


def _pandas(is_for_display: bool) -> Settings:
    # pandas has no public way to list its options, or their defaults.
    def defaults(pandas: Any) -> Values:
        registered = pandas._config.config._registered_options
        return {
            name: option.defval
            for name, option in registered.items()
            if name.startswith(("display.", "styler.")) == is_for_display
        }

    def present(pandas: Any) -> Values:
        found = {}
        for name in defaults(pandas):
            value = pandas.options.d
            for part in name.split("."):
                value = value[part]
            found[name] = value
        return found

    def update(pandas: Any, values: Values) -> None:
        for name, value in values.items():
            pandas.set_option(name, value)

    return Settings("pandas", present, defaults, update)


def _rc(params: Any) -> Values:
    found = dict(dict.items(params))  # asking for "backend" in the usual way would choose one
    return {name: found[name] for name in found.keys() - {"backend", "backend_fallback", "interactive"}}


def _decimal(context: Any) -> Values:
    return {"prec": context.prec, "rounding": context.rounding}


def _set_decimal(decimal: Any, values: Values) -> None:
    for name, value in values.items():
        setattr(decimal.getcontext(), name, value)


def _polars(polars: Any) -> Values:
    return {"saved": json.loads(polars.Config.save(if_set=True))}


def _set_polars(polars: Any, values: Values) -> None:
    polars.Config.restore_defaults()
    polars.Config.load(json.dumps(values["saved"]))


def time_zone() -> Any:
    return time.tzname, time.timezone


def _warnings_as_errors() -> list[str]:
    """Of the filters that name a kind and nothing else, the first for each kind decides."""
    actions = {
        str(kind): action for action, text, kind, module, _ in warnings.filters[::-1] if not (text or module)
    }
    return sorted(kind for kind, action in actions.items() if action == "error")


_POLARS_NUMBERS = {"set_fmt_float": "mixed", "set_float_precision": None, "set_thousands_separator": ""}
_POLARS_NUMBERS |= {"set_decimal_separator": ".", "set_trim_decimal_zeros": False}  # type: ignore[dict-item]
_POLARS = {"saved": {"environment": {}, "direct": _POLARS_NUMBERS}}
_SKLEARN = {"transform_output": "default", "assume_finite": False, "enable_metadata_routing": False}
_SKLEARN |= {"array_api_dispatch": False, "skip_parameter_validation": False}
_NUMPY = {"precision": 8, "threshold": 1000, "edgeitems": 3, "linewidth": 75, "suppress": False}
_NUMPY |= {"floatmode": "maxprec", "legacy": False, "formatter": None, "sign": "-"}  # type: ignore[dict-item]
PANDAS, PANDAS_DISPLAY, NUMPY_DISPLAY = (
    "an option of pandas",
    "a display option of pandas",
    "how NumPy prints",
)
MATPLOTLIB, SKLEARN, DECIMAL = "Matplotlib's rcParams", "a setting of sklearn", "the decimal context"
COLOURS = "Matplotlib's one-letter colours"  # which seaborn changes
TORCH = "PyTorch's default dtype"
POLARS, ZONE, WARNINGS = "a setting of polars", "the time zone", "which warnings are errors"
NUMPY_ERRORS = "NumPy's handling of errors"
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
XARRAY, MPMATH = "an option of xarray", "mpmath's precision"
_XARRAY = {"arithmetic_join": "inner", "arithmetic_broadcast": True, "keep_attrs": "default"}
SETTINGS = {
    XARRAY: Settings(
        "xarray", lambda xr: dict(xr.get_options()), lambda _: _XARRAY, lambda xr, v: xr.set_options(**v)
    ),
    MPMATH: Settings(
        "mpmath",
        lambda mpmath: {"bits": mpmath.mp.prec},
        lambda _: {"bits": 53},
        lambda mpmath, values: setattr(mpmath.mp, "prec", values["bits"]),
    ),
    POLARS: Settings("polars", _polars, lambda _: _POLARS, _set_polars),
    PANDAS: _pandas(is_for_display=False),
    PANDAS_DISPLAY: _pandas(is_for_display=True),
    NUMPY_DISPLAY: Settings(
        "numpy", lambda np: np.get_printoptions(), lambda _: _NUMPY, lambda np, v: np.set_printoptions(**v)
    ),
    NUMPY_ERRORS: Settings(
        "numpy", lambda np: np.geterr(), lambda _: _NUMPY_ERRORS, lambda np, v: np.seterr(**v)
    ),
    MATPLOTLIB: Settings(
        "matplotlib",
        lambda mpl: dict(sorted(_rc(mpl.rcParams).items())),
        lambda mpl: _rc(mpl.rcParamsDefault),
        lambda mpl, values: mpl.rcParams.update(values),
    ),
    COLOURS: Settings(
        "matplotlib.colors",
        lambda colors: {name: colors.get_named_colors_mapping()[name] for name in colors.BASE_COLORS},
        lambda colors: colors.BASE_COLORS,
        lambda colors, values: [
            colors.get_named_colors_mapping().__setitem__(*each) for each in values.items()
        ],
    ),
    SKLEARN: Settings(
        "sklearn", lambda sk: sk.get_config(), lambda _: _SKLEARN, lambda sk, v: sk.set_config(**v)
    ),
    DECIMAL: Settings(
        "decimal",
        lambda decimal: _decimal(decimal.getcontext()),
        lambda decimal: _decimal(decimal.DefaultContext),
        _set_decimal,
    ),
    TORCH: Settings(
        "torch",
        lambda torch: {"dtype": torch.get_default_dtype()},
        lambda torch: {"dtype": torch.float32},
        lambda torch, values: torch.set_default_dtype(values["dtype"]),
    ),
}
_DRAWING = {"plot", "hist", "boxplot", "savefig", "plotting"}
LOCAL_TIME = {"fromtimestamp", "localtime", "astimezone", "mktime", "ctime", "timestamp"}
_FILTERS = {"simplefilter", "filterwarnings"}
_SETTERS = {"set_option", "options", "set_printoptions"}


def places_for(modules: set[str], mentions: set[str], makes_text: bool) -> dict[str, Place]:
    """The settings that may shape the result of code which reaches these modules and names."""
    shows = makes_text or not mentions.isdisjoint(_SETTERS)
    counts = {
        PANDAS: "pandas" in modules,
        PANDAS_DISPLAY: shows,
        NUMPY_DISPLAY: shows,
        NUMPY_ERRORS: "numpy" in modules,
        MATPLOTLIB: bool(modules & {"matplotlib", "seaborn", "pylab", "plotnine"} or mentions & _DRAWING),
        SKLEARN: "sklearn" in modules or bool(mentions & {"transform", "fit_transform"}),
        DECIMAL: "decimal" in modules,
        TORCH: "torch" in modules,
        XARRAY: "xarray" in modules,
        MPMATH: "mpmath" in modules,
        POLARS: "polars" in modules and (shows or "Config" in mentions),
    }
    counts[COLOURS] = counts[MATPLOTLIB]
    places = {
        label: Place((0, label), each.read, each.write) for label, each in SETTINGS.items() if counts[label]
    }
    if mentions & LOCAL_TIME:
        places[ZONE] = Place((0, ZONE), time_zone, lambda _: None)
    if any(name.endswith(("Warning", "Exception")) for name in mentions) and mentions.isdisjoint(_FILTERS):
        places[WARNINGS] = Place((0, WARNINGS), _warnings_as_errors, lambda _: None)
    if "chdir" in mentions:
        places["the working folder"] = Place((0, "cwd"), os.getcwd, os.chdir)
    return places


def read_all() -> dict[str, Values]:
    return {label: each.read() for label, each in SETTINGS.items()}


def read_for_this_thread() -> dict[str, Values]:
    """Some libraries keep their settings for each thread, and a new thread has the defaults."""
    return {label: SETTINGS[label].read() for label in (SKLEARN, DECIMAL, NUMPY_DISPLAY, NUMPY_ERRORS)}


def write_for_this_thread(values: dict[str, Values]) -> None:
    for label, each in values.items():
        if (module := SETTINGS[label].module) in sys.modules:
            importlib.import_module(module)  # which waits, if another thread is still importing it
        SETTINGS[label].write(each)
