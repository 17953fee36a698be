"""A file that is written out of sight, and takes its target's place if the run succeeds."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from oryxnb.basics import is_url
from oryxnb.fingerprint.secrets import without_secrets
from oryxnb.operators.files import identity_of, locate, refuse_open_database
from oryxnb.operators.outputs import Outputs
from oryxnb.tracking.recorder import unseen

_PREFIX = ".oryx-flow-"
_USER = os.geteuid() if hasattr(os, "geteuid") else 0


class StagedFile:
    """`path` is the local file to write, and `folder` has room for others."""

    def __init__(self, outputs: Outputs, target: str, storage_options: dict[str, Any] | None) -> None:
        self._outputs = outputs
        self._shown = without_secrets(target)
        target = target.removeprefix("file://")
        self._remote = locate(target, storage_options) if is_url(target) else None
        self._local = Path(target).expanduser().resolve()
        self._identity = identity_of(target)
        outputs.claim(self._identity, self._shown)
        if self._remote:
            self._try_remote()
        else:
            if self._local.is_dir():
                raise IsADirectoryError("it is a folder. Give the path of a file")
            refuse_open_database(target)
            self._local.parent.mkdir(parents=True, exist_ok=True)
        # Beside a local target, because a rename is atomic only within one file system.
        beside = Path(tempfile.gettempdir()) if self._remote else self._local.parent
        self.folder = _work_folder(beside, outputs.cleanup)
        self.path = self.folder / "output"

    def _try_remote(self) -> None:
        """A mistyped bucket shows now, and not after the run."""
        assert self._remote
        filesystem, target = self._remote
        if _has_folders(filesystem):  # elsewhere this would make the bucket
            filesystem.makedirs(target.rpartition("/")[0], exist_ok=True)
        self._uploaded = f"{target}.{uuid.uuid4().hex}.partial"
        filesystem.pipe_file(self._uploaded, b"")
        _remove(filesystem, self._uploaded)

    def ready(self) -> None:
        """Do all that is slow or likely to fail, so that publishing is one rename."""
        with unseen(), suppress(FileNotFoundError, PermissionError):
            size = self._remote[0].size(self._remote[1]) if self._remote else self._local.stat().st_size
            if size and size != self.path.stat().st_size:
                self._outputs.at_stake.add(self._identity)
        if self._remote:
            filesystem, target = self._remote
            self._outputs.cleanup.callback(_remove, filesystem, self._uploaded)
            filesystem.put_file(str(self.path), self._uploaded)
            self._outputs.commits.append((self._shown, lambda: _move(filesystem, self._uploaded, target)))
            return
        with self.path.open("rb+") as file:
            os.fsync(file.fileno())
        if self._local.exists():
            shutil.copymode(self._local, self.path)
        self._outputs.commits.append((self._shown, lambda: self.path.replace(self._local)))


def _work_folder(parent: Path, cleanup: ExitStack) -> Path:
    """A hidden folder, locked while its run lives. Those that dead runs left there are cleared."""
    from filelock import FileLock

    with unseen():  # a task does not depend on what lies beside its output
        # The system would report a listing of `parent` itself to each task that names it.
        home = parent / f"{_PREFIX}{_USER}"
        cleanup.callback(_remove_if_empty, home)
        folder = Path(cleanup.enter_context(_folder_in(home)))
        for mark in list(home.glob("*/locked")) if folder.parent == home else ():
            with suppress(OSError):  # its run is alive
                with FileLock(mark.with_name("lock"), blocking=False):
                    mark.unlink()
                shutil.rmtree(mark.parent)
        cleanup.enter_context(FileLock(folder / "lock", thread_local=False))
        # Until this is there, a free lock means that it is not yet taken.
        (folder / "locked").touch()
        cleanup.callback((folder / "locked").unlink, missing_ok=True)
    return folder


def _folder_in(home: Path) -> tempfile.TemporaryDirectory[str]:
    while True:
        with suppress(FileExistsError):
            home.mkdir(0o700)
        with suppress(FileNotFoundError):  # a run that has just ended removed it
            is_own = home.lstat().st_uid == _USER and not home.is_symlink()
            within = home if is_own else home.parent
            return tempfile.TemporaryDirectory(prefix=_PREFIX, dir=within, ignore_cleanup_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with unseen(), suppress(OSError):
        folder.rmdir()


def _has_folders(filesystem: Any) -> bool:
    protocols = [filesystem.protocol] if isinstance(filesystem.protocol, str) else filesystem.protocol
    return "file" in protocols or "sftp" in protocols


def _move(filesystem: Any, staged: str, target: str) -> None:
    # `mv` takes its arguments as patterns, and a name may have brackets in it.
    if _has_folders(filesystem):
        filesystem.mv(staged, target)
    else:
        filesystem.cp_file(staged, target)
    filesystem.invalidate_cache()


def _remove(filesystem: Any, path: str) -> None:
    with suppress(OSError, KeyError):
        filesystem.rm_file(path)
    filesystem.invalidate_cache()
