"""A dataset in a cell's output: upload, preview, progress and summary."""
