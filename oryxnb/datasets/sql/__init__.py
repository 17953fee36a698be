"""DuckDB queries over datasets, tasks and frames."""
