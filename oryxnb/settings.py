"""Where results are kept. `oryxnb.set_dir` and `oryxnb.enable_cloud_storage` change these."""

from pathlib import Path

dirpath = Path("data")
uri: str | None = None  # outputs go here when it is set; their records stay under `dirpath`
