"""Which store a workflow uses."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from oryxnb import settings
from oryxnb.errors import StoreError, import_extra
from oryxnb.fingerprint.files import OUTPUTS_FOLDER, RECORDS_FOLDER
from oryxnb.fingerprint.origins import is_installed
from oryxnb.fingerprint.values import digest_text
from oryxnb.kernel import kernel

PathLike = str | os.PathLike[str]
_FIRST_FOLDER = os.getcwd()


class Location(NamedTuple):
    records: str  # always a local folder
    outputs: str  # a local folder, or an fsspec URL

    @property
    def is_remote(self) -> bool:
        return "://" in self.outputs


def default_root() -> Path:
    return Path(settings.dirpath)


def make_folder(folder: PathLike) -> None:
    """Make a folder within `.oryx` or `oryxnb`. Those two keep themselves out of git."""
    os.makedirs(folder, exist_ok=True)
    path = Path(folder)
    ours = next((each for each in [path, *path.parents] if each.name == RECORDS_FOLDER), None)
    ours = ours or next(each for each in path.parents if each.name == OUTPUTS_FOLDER)
    if not (ignore := ours / ".gitignore").exists():
        ignore.write_text("# Made by oryxnb\n*\n")


def locate(path: PathLike | None = None, env: str | None = None) -> Location:
    if env and not re.fullmatch(r"[\w.-]+", str(env)):
        raise StoreError(f"env={env!r} can't name a folder. Use letters, digits, '.', '-' and '_'.")
    root = os.fspath(path if path is not None else settings.uri or settings.dirpath)
    if "://" in root:
        url = "/".join([root.rstrip("/"), *([f"env={env}"] if env else []), OUTPUTS_FOLDER])
        return Location(
            os.path.abspath(default_root() / RECORDS_FOLDER / f"remote-{digest_text(url)[:12]}"), url
        )
    root = os.path.abspath(os.path.join(os.path.expanduser(root), f"env={env}" if env else ""))
    return Location(os.path.join(root, RECORDS_FOLDER), os.path.join(root, OUTPUTS_FOLDER))


def locate_cells(notebook_folder: str) -> str:
    """By default, in the folder that Jupyter adds anyway: a notebook may list `data/`, or test for it."""
    is_default = default_root() == Path("data")
    return locate(Path(notebook_folder, ".ipynb_checkpoints") if is_default else default_root()).records


def file_of(module: str) -> str:
    """The script or the notebook that a module is, or "" if nothing tells."""
    names = getattr(sys.modules.get(module), "__dict__", {})
    path = names.get("__vsc_ipynb_file__") or names.get("__file__")
    if module == "__main__" and "get_ipython" in names and ("ipykernel" in sys.modules or not path):
        path = names.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    return str(path or "")


def user_name(location: Location) -> str:
    """This notebook or script, by its path from the store. One that has no path is unlike any other."""
    if not (path := file_of("__main__")) or is_installed(path):
        return f"kernel {kernel.id}"
    # A kernel starts in its notebook's folder.
    path = path if os.path.isabs(path) else os.path.join(_FIRST_FOLDER, os.path.basename(path))
    is_same_drive = os.path.splitdrive(path)[0] == os.path.splitdrive(location.records)[0]
    return str(os.path.relpath(path, location.records) if is_same_drive else path)


def set_dir(dir: PathLike | None = None) -> Path:
    """Keep results in this folder, or at this fsspec URL."""
    if dir is not None and "://" in os.fspath(dir):
        import_extra("fsspec", "cloud", "A store at a URL")
        settings.uri = os.fspath(dir)
    elif dir is not None:
        settings.dirpath, settings.uri = Path(dir).expanduser(), None
    settings.dirpath.mkdir(parents=True, exist_ok=True)
    return settings.dirpath


def enable_cloud_storage(protocol: str, bucket: str, prefix: str | None = None) -> str:
    """Keep results in a bucket, where colleagues and workers on other machines can reach them."""
    url = f"{protocol}://{bucket}/{prefix or ''}".rstrip("/")
    set_dir(url)
    return url


def enable_gcs(bucket: str, prefix: str | None = None) -> str:
    return enable_cloud_storage("gcs", bucket, prefix)


def write_whole(path: PathLike, data: bytes | memoryview) -> None:
    """Nobody sees a part of the file, and a failure leaves nothing behind."""
    temporary = Path(f"{os.fspath(path)}.{os.urandom(4).hex()}.tmp")
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
