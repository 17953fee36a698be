"""Where results are kept. `oryxnb.set_dir` and `oryxnb.enable_cloud_storage` change these."""

from pathlib import Path

dirpath = Path("data")
uri: str | None = None  # the store, when it is set; its local copy is under `dirpath`
