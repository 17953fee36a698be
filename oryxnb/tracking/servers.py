"""Libraries that reach servers from compiled code, where Python hears of no connection."""

from __future__ import annotations

import sys
from collections.abc import Iterable

_CLIENTS = {"grpc", "connectorx", "confluent_kafka", "pycurl", "psycopg", "psycopg2", "pyodbc", "MySQLdb"}
_CLIENTS |= {"adbc_driver_postgresql", "adbc_driver_snowflake", "adbc_driver_flightsql", "asyncpg", "mysql"}
PYTHON_CLIENTS = {"socket", "urllib", "http", "requests", "httpx", "urllib3", "boto3", "s3fs", "fsspec"}
# These fetch a web address through Python, if at all.
HEARD = {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "statsmodels", "matplotlib", "seaborn", "plotly"}
HEARD |= {
    "altair",
    "PIL",
    "yaml",
    "jinja2",
    "tqdm",
    "dotenv",
    "pydantic",
    "pydantic_core",
    "pydantic_settings",
}
POOLS = {"joblib", "multiprocessing", "concurrent", "loky", "dask", "distributed", "ray"}


def client_among(modules: set[str], texts: Iterable[str]) -> str | None:
    """A database driver, which PEP 249 has declare an `apilevel`, or another client that the code reaches."""
    for name in sorted(modules - {"sqlite3", "_sqlite3", "duckdb", "_duckdb"}):
        if name in _CLIENTS or "apilevel" in getattr(sys.modules.get(name), "__dict__", ()):
            return name
    if "sqlalchemy" in modules and not any(text.startswith(("sqlite", "duckdb")) for text in texts):
        return "sqlalchemy"
    # In another process, not even Python's own connections are heard.
    return min(modules & PYTHON_CLIENTS, default=None) if modules & POOLS else None
