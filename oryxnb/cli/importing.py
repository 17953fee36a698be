"""`import_notebook`: another notebook's tasks, as a module."""

from __future__ import annotations

import os
import re
import sys
from types import ModuleType

from oryxnb import settings
from oryxnb.cells import reading_of
from oryxnb.cells.watching import Watched
from oryxnb.cli.shell import shell_for
from oryxnb.cli.steps import Steps
from oryxnb.errors import OryxError
from oryxnb.fingerprint.files import signature, still_holds
from oryxnb.kernel import kernel
from oryxnb.store.location import PathLike
from oryxnb.tasks.registry import NOTEBOOK_SUFFIX
from oryxnb.tracking.following import CellRecorder
from oryxnb.tracking.recorder import heard, recorders, unseen
from oryxnb.workflow.planning import Imported


class _Notebook:
    def __init__(self, path: str) -> None:
        self.path, self.names = path, set[str]()  # with "", all of its tasks
        self._signature, self._ran, self._is_running = "", list[str](), False
        name = re.sub(r"\W", "_", os.path.basename(path).rpartition(".")[0])
        while getattr(sys.modules.get(name + NOTEBOOK_SUFFIX), "__file__", path) != path:
            name += "_"  # a namesake in another folder
        self.module = ModuleType(name + NOTEBOOK_SUFFIX)
        self.module.__file__ = path
        self._files: dict[str, str] = {}  # that its steps read, with the state of each
        self._shell = shell_for(self.module)
        self._empty = dict(vars(self.module))

    def refresh(self) -> bool:
        """Run it afresh if a needed step, or a file that one read, has changed. Says whether it did."""
        are_files_same = all(still_holds(*read) for read in self._files.items())
        if self._is_running or (self._signature == (now := signature(self.path)) and are_files_same):
            return False
        steps = Steps(self.path)
        names = [*self.names - {""}, *(steps.targets if "" in self.names else ())]
        notes = steps.end_at_last_run(names)
        wanted = [steps.steps[at].code for at in steps.needed_for(names)]  # all that may run
        is_edited = not are_files_same or wanted != self._ran
        if is_edited:
            sys.stderr.writelines(f"{note}\n" for note in notes)
            self._run(steps, names, wanted)
        self._signature = now
        return is_edited

    def want(self, names: tuple[str, ...]) -> None:
        if self._is_running:
            raise OryxError(f"{os.path.basename(self.path)} imports itself, in a circle. Remove one import.")
        steps = Steps(self.path)
        for name in names:
            steps.check_known(name)
        self.names.update(names or [""])
        self._signature = ""

    def _run(self, steps: Steps, wishes: list[str], wanted: list[str]) -> None:
        names = vars(self.module)
        # What is kept under a dunder name, such as the registry of tasks, lets new definitions replace old.
        for name in [name for name in names if name not in self._empty and name[:2] != "__"]:
            del names[name]
        folder, store = os.getcwd(), (settings.dirpath, settings.uri)
        home = os.path.dirname(self.path)
        sys.path += [home] * (home not in sys.path)
        self._ran, self._signature, self._is_running = [], "", True
        recorder, watched = CellRecorder(goes_round_python=True), Watched()
        texts = [text for code in wanted for text in reading_of(code).strings]
        try:
            with heard(), recorder.recording(texts):
                self._shell.run_steps(steps, wishes)
            recorder.finish(folder, [])
            recorder.draws.finish(is_read=False)
            watched.reads = recorder.reads
            self._ran, self._files = wanted, watched.files
        finally:
            os.chdir(folder)
            self._is_running, (settings.dirpath, settings.uri) = False, store


def import_notebook(path: PathLike, *names: str) -> ModuleType:
    """A module with a notebook's tasks and workflows, or with just these names.

    Only the cells that they need are run. Once the notebook is saved with an edit, the next plan follows it.
    """
    if recorders():
        raise OryxError("import_notebook() can't be called inside a task. Call it above the task, in a cell.")
    with unseen():
        path = os.path.abspath(os.path.expanduser(path))
        imported = kernel[Imported]
        notebook = imported.get(path) or _Notebook(path)
        assert isinstance(notebook, _Notebook)
        notebook.want(names)
        imported[path] = notebook
        try:
            notebook.refresh()
        except BaseException:
            del imported[path]  # or every later plan would fail as well
            raise
    return notebook.module
