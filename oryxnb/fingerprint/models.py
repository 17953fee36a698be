"""The shapes of fitted models and labelled arrays, less their private caches, timings and object ids."""

from __future__ import annotations

from typing import Any

from oryxnb.fingerprint.shapes import NOISE, Rule, Shape, client

_LARGEST_READ = 256 << 20  # bytes of a dataset that may still be on disk

NOISE["sklearn"] = {"_stop_words_id", "refit_time_"}
NOISE["statsmodels"] = {"_cache", "_summary_cache", "_summary_statistics_cache", "_nobs_int", "diagn"}
NOISE["geopandas"] = {"_sindex"}


def _search(search: Any) -> Shape:
    state = {name: value for name, value in vars(search).items() if name not in NOISE["sklearn"]}
    scores = state.pop("cv_results_", {})
    scores = {name: value for name, value in scores.items() if not name.endswith("_time")}
    return Shape(type(search).__name__, [state, scores], library=True)


def _tree(tree: Any) -> Shape:
    """Its state also counts the queries that it has answered."""
    state = tree.__getstate__()
    return Shape(type(tree).__name__, [each for each in state if not isinstance(each, int)])


def _matrix(matrix: Any) -> Shape:
    fields = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound", "feature_weights")
    given = [matrix.get_float_info(field) for field in fields]
    about = [matrix.feature_names, matrix.feature_types, matrix.get_uint_info("group_ptr")]
    return Shape(type(matrix).__name__, [matrix.get_data(), given, about])


def _variable(variable: Any) -> Shape:
    if variable.chunks or (variable.nbytes > _LARGEST_READ and "source" in variable.encoding):
        source = variable.encoding.get("source")
        return client(variable, (source,) if source else ())
    values = (
        variable[...].values if variable.ndim else variable.values
    )  # a slice caches nothing in the original
    return Shape("variable", [variable.dims, variable.attrs, values])


def _design(info: Any) -> Shape:
    """What patsy leaves on its frames, and won't pickle. A transform such as `center` holds its mean."""
    factors = [
        [each.factor.name(), each.categories, [*map(vars, each.state.get("transforms", {}).values())]]
        for each in (info.factor_infos or {}).values()
    ]
    return Shape("design", [info.describe(), info.column_names, factors])


RULES: dict[str, Rule] = {
    "patsy.DesignInfo": _design,
    "sklearn.BaseSearchCV": _search,
    "sklearn.BinaryTree64": _tree,
    "sklearn.BinaryTree32": _tree,
    "xgboost.DMatrix": _matrix,
    "xarray.Variable": _variable,
    "xarray.Dataset": lambda data: Shape("dataset", [dict(data.variables), list(data.coords), data.attrs]),
    "xarray.DataArray": lambda data: Shape("array", [data.name, data.variable, dict(data.coords.variables)]),
    "pyproj.CRS": lambda crs: Shape("crs", [crs.srs], frozen=True),
    "geopandas.GeometryArray": lambda shapes: Shape(
        "geometry", [[each and each.wkb for each in shapes], shapes.crs]
    ),
    "numba.Dispatcher": lambda jit: Shape("compiled", [jit.py_func, jit.targetoptions], cache=True),
    "torch.Tensor": lambda t: Shape(
        f"tensor {t.dtype}", [t.detach().cpu().resolve_conj().numpy()], large=False
    ),
}
