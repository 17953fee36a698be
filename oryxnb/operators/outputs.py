"""Publishing a run's output only when all of it is ready."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from oryxnb.operators.errors import WriteError
from oryxnb.operators.files import is_url, locate, without_secrets


class Outputs:
    """What the writers of one run have staged. `cleanup` closes when the run ends, however it ends."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.connections: dict[Any, Any] = {}  # one transaction for each database
        self.commits: list[tuple[str, Callable[[], Any]]] = []
        self._targets: set[Any] = set()

    def claim(self, target: Any, shown: str) -> None:
        if target in self._targets:
            raise WriteError(
                f"Two writers would both replace {shown}. Give each a target of its own, "
                "or join the branches before one writer."
            )
        self._targets.add(target)

    def publish(self) -> None:
        done: list[str] = []
        for shown, commit in self.commits:
            try:
                commit()
            except Exception as error:  # each store has errors of its own
                already = f" Already published: {', '.join(done)}." if done else ""
                raise WriteError(f"Could not publish {shown}: {error}.{already}") from error
            done.append(shown)


class StagedFile:
    """A local file, `path`, that takes the target's place if the run succeeds."""

    def __init__(self, outputs: Outputs, target: str, storage_options: dict[str, Any] | None) -> None:
        self._outputs = outputs
        self._shown = without_secrets(target)
        self._remote = locate(target, storage_options) if is_url(target) else None
        self._local = Path(target).expanduser().resolve()
        outputs.claim(target if self._remote else self._local, self._shown)
        if not self._remote:
            if self._local.is_dir():
                raise IsADirectoryError("it is a folder. Give the path of a file")
            self._local.parent.mkdir(parents=True, exist_ok=True)
        # Beside a local target, because a rename is atomic only within one file system.
        folder = tempfile.TemporaryDirectory(
            prefix=".oryx-", dir=None if self._remote else self._local.parent
        )
        self.folder = Path(outputs.cleanup.enter_context(folder))
        self.path = self.folder / "output"

    def ready(self) -> None:
        """Do all that is slow or likely to fail, so that publishing is one rename."""
        if self._remote:
            filesystem, target = self._remote
            staged = f"{target}.{uuid.uuid4().hex}.partial"
            self._outputs.cleanup.callback(_remove, filesystem, staged)
            if "file" in filesystem.protocol or "sftp" in filesystem.protocol:  # these have real folders
                filesystem.makedirs(target.rpartition("/")[0], exist_ok=True)
            filesystem.put_file(str(self.path), staged)
            self._outputs.commits.append((self._shown, lambda: _move(filesystem, staged, target)))
            return
        with self.path.open("rb+") as file:
            os.fsync(file.fileno())
        if self._local.exists():
            shutil.copymode(self._local, self.path)
        self._outputs.commits.append((self._shown, lambda: self.path.replace(self._local)))


def _move(filesystem: Any, staged: str, target: str) -> None:
    # `mv` takes its arguments as patterns, and a name may have brackets in it.
    if "file" in filesystem.protocol or "sftp" in filesystem.protocol:
        filesystem.mv(staged, target)
    else:
        filesystem.cp_file(staged, target)
    filesystem.invalidate_cache()


def _remove(filesystem: Any, path: str) -> None:
    with suppress(OSError, KeyError):
        filesystem.rm_file(path)
    filesystem.invalidate_cache()
