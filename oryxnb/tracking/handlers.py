"""What each thing that running code does, such as opening a file, means for its record."""

from __future__ import annotations

import glob
import os
import re
import sys
import threading
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import source_from_cache
from inspect import CO_OPTIMIZED
from types import ModuleType
from typing import Any, NamedTuple

from oryxnb.fingerprint.files import is_stored
from oryxnb.fingerprint.origins import is_in_python, is_installed, within
from oryxnb.tracking.recorder import (
    STARTS_A_PROGRAM,
    Recorder,
    callers,
    cell_recorders,
    following,
    is_unseen,
    package_of,
    recorders,
    unseen,
)
from oryxnb.tracking.wiring import WiringReads, hearing

_MACHINERY = {"importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "linecache"}
_MACHINERY |= {"inspect", "traceback", "warnings", "tempfile", "zoneinfo", "mimetypes", "sysconfig"}
_MACHINERY |= {"platform", "threadpoolctl", "loky", "ctypes"}
_SETTINGS_READERS = {"os", "posixpath", "ntpath", "collections", "string", "pydantic_settings", "decouple"}
_OWN_SOCKETS = {"multiprocessing", "loky", "joblib", "logging", "ipykernel", "debugpy"}
_CALL_THE_BODY = ("oryxnb.attempts.attempt", "oryxnb.attempts.threads")
_FLOWS = "oryxnb.operators"
_SYSTEM = ("/proc", "/sys", "/dev")
_CONFIGURATION = (
    "/etc",
    "/usr/share/zoneinfo",
    *map(os.path.expanduser, ["~/.aws", "~/.config", "~/.netrc"]),
)


class _Call(NamedTuple):
    """The frames between a hook and the user's own line."""

    packages: list[str]
    functions: list[str]

    @property
    def direct(self) -> bool:
        return sys.stdlib_module_names.issuperset(self.packages)


def _call() -> _Call:
    packages: list[str] = []
    functions: list[str] = []
    for frame in callers():
        code = frame.f_code
        if not is_installed(code.co_filename) or frame.f_globals.get("__name__") in _CALL_THE_BODY:
            break
        packages.append(package_of(frame))
        functions.append(code.co_name)
    return _Call(packages, functions)


def path_text(path: Any) -> str | None:
    if type(path) is str:
        return path
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None


def _is_relevant(path: str, call: _Call) -> bool:
    if not _MACHINERY.isdisjoint(call.packages) or "\0" in path:
        return False
    folders = _SYSTEM if call.direct else _SYSTEM + _CONFIGURATION
    return not (path.startswith(folders) and any(within(path, folder) for folder in folders))


def _opened(recorder: Recorder, path: Any, mode: Any, flags: int) -> None:
    if not (name := path_text(path)):
        return
    if flags & (os.O_TRUNC | os.O_EXCL):
        recorder.made(name)
        return
    if is_in_python(name):
        recorder.wrote(name, replaces=False)
        return
    if flags & os.O_APPEND:
        recorder.touched(name, replaces=False)
    elif flags & (os.O_WRONLY | os.O_RDWR):
        recorder.made(name, "edited")
    call = _call()
    if "get_data" in call.functions:  # a module, or its data, loaded by the task
        source = source_from_cache(name) if "__pycache__" in name and name.endswith(".pyc") else name
        if not is_installed(os.path.abspath(source)):
            recorder.look("file", source)
    elif not flags & os.O_WRONLY and _is_relevant(name, call) and "rmtree" not in call.functions:
        recorder.look("file", name)


def _listed(recorder: Recorder, path: Any) -> None:
    call, name = _call(), path_text("." if path is None else path)
    recorder.walked_store |= bool(name and is_stored(os.path.abspath(name)))
    matching = "glob" in call.packages or {"_select_from", "_iterate_directories"} & set(call.functions)
    if name and not matching and not is_in_python(name) and _is_relevant(name, call):
        recorder.look("listing", name)


def _matched(recorder: Recorder, pattern: Any, folder: Any = None) -> None:
    name = os.path.join(glob.escape(path_text(folder) or ""), os.fsdecode(pattern))
    if not is_in_python(name) and _is_relevant(name, _call()):
        recorder.look("pattern", name)


def _connected(recorder: Recorder, database: Any) -> None:
    name = path_text(database) or ":memory:"
    if name.startswith("file:"):
        from urllib.request import url2pathname

        name = url2pathname(name.removeprefix("file:").partition("?")[0])
    if ":memory:" not in name:
        recorder.database(name)


def _spawned(recorder: Recorder, program: Any, arguments: Any = (), folder: Any = None, *_: Any) -> None:
    call = _call()
    words = [program, *(arguments if isinstance(arguments, list | tuple) else [arguments]), folder]
    if _MACHINERY.isdisjoint(call.packages) and "multiprocessing" not in call.packages:
        recorder.note_texts(filter(None, map(path_text, words)))
        # A library's own helpers, such as Matplotlib's search for fonts, are the library's business.
        if call.direct or call.packages[-1:] in (["IPython"], ["ipykernel"], ["sh"], ["plumbum"]):
            recorder.has_children = True
            recorder.unchecked.add(STARTS_A_PROGRAM)


def _talked(recorder: Recorder, *_: Any) -> None:
    if _OWN_SOCKETS.isdisjoint(_call().packages):
        recorder.unchecked.add("it talks to a server")


def _removed(recorder: Recorder, path: Any, folder: Any = None) -> None:
    if (name := path_text(path)) and folder in (None, -1):  # or else the name is relative to an open folder
        recorder.touched(name, replaces=True)


def _renamed(recorder: Recorder, old: Any, new: Any, *_: Any) -> None:
    _removed(recorder, old)
    recorder.made(os.fsdecode(new))


def _made_folder(recorder: Recorder, path: Any, *_: Any) -> None:
    if (name := path_text(path)) and not is_in_python(name) and not name.startswith(_SYSTEM):
        recorder.made_folder(name)


def _variable_set(recorder: Recorder, name: Any, *_: Any) -> None:
    name = os.fsdecode(name)
    recorder.wrote(f"${name}")
    # Libraries set variables for their own use as they load.
    if {"dotenv", "environ", *_SETTINGS_READERS}.issuperset(_call().packages):
        recorder.variables_before.setdefault(name, os.environ.get(name))


def _compiled(recorder: Recorder, source: Any, filename: Any) -> None:
    """A query or a formula may name globals, and its text may have come from a file or an input."""
    if not isinstance(source, str | bytes) or not str(filename).startswith("<"):
        return
    call = _call()
    packages = set(call.packages)
    if packages.isdisjoint({"pandas", "patsy", "formulaic"}) or not _MACHINERY.isdisjoint(packages):
        return
    if user := next((frame for frame in callers() if not is_installed(frame.f_code.co_filename)), None):
        # In a frame's own `query` or `eval`, which calls `pd.eval`, a bare word is a column.
        is_marked = packages.isdisjoint({"patsy", "formulaic"}) and call.functions.count("eval") != 1
        names = set(re.findall(r"__pd_eval_local_(\w+)" if is_marked else r"\w+", os.fsdecode(source)))
        for name in names.difference(user.f_locals if user.f_code.co_flags & CO_OPTIMIZED else ()):
            value = user.f_globals.get(name, os)
            if not isinstance(value, ModuleType) and not hasattr(value, "__oryx_links__"):
                recorder.looked_up(user.f_globals["__name__"], name)


def _unpickled(recorder: Recorder, module: str, name: str) -> None:
    """What is loaded from a file behaves as the user's classes and functions now say."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if module not in sys.modules:  # pickle is about to import it
        file = getattr(PathFinder.find_spec(module.partition(".")[0]), "origin", None)
    if module == "__main__" or (file and not is_installed(file)):
        recorder.reads[f"code:{module}:{name}"] = ""


def tested(recorder: Recorder, path: Any) -> None:
    call, name = _call(), path_text(path)
    if not name or is_in_python(name) or not _is_relevant(name, call) or "glob" in call.packages:
        return
    if call.packages[-1:] == ["matplotlib"]:  # which looks about for its fonts
        return
    if "getmtime" in call.functions and not call.direct:  # a library checking its cache of the file
        recorder.look("file", name)
    elif not within(os.getcwd(), os.path.abspath(name)) and "makedirs" not in call.functions:
        recorder.look("exists", name)


def built(recorder: Recorder, path: Any) -> None:
    if not recorder.native or not isinstance(path, str) or "\0" in path or is_in_python(path):
        return
    # The task means neither the folders above a path that it resolves, nor those that sysconfig lists.
    if not path.startswith(os.sep) or {"_joinrealpath", "_expand_vars"}.isdisjoint(_call().functions):
        recorder.native.note_path(os.path.abspath(path))


def followed(recorder: Recorder, path: Any) -> None:
    name = path_text(path)
    if name and os.path.islink(name) and not is_in_python(name) and _is_relevant(name, _call()):
        recorder.look("link", name)


def variable_read(recorder: Recorder, name: str) -> None:
    call = _call()
    # Libraries read variables of their own all the time; HOME is read to expand "~".
    if _SETTINGS_READERS.issuperset(call.packages) and "expanduser" not in call.functions:
        recorder.variable(name)


EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "glob.glob/2": lambda recorder, pattern, _, folder, __: _matched(recorder, pattern, folder),
    "pathlib.Path.glob": lambda recorder, folder, pattern: _matched(recorder, pattern, folder),
    "pathlib.Path.rglob": lambda recorder, folder, pattern: _matched(recorder, f"**/{pattern}", folder),
    "sqlite3.connect": _connected,
    "subprocess.Popen": _spawned,
    "os.system": _spawned,
    "os.spawn": lambda recorder, _, *rest: _spawned(recorder, *rest[:2]),
    "socket.connect": _talked,
    "socket.sendto": _talked,
    "http.client.send": _talked,
    "os.remove": _removed,
    "shutil.rmtree": _removed,
    "compile": _compiled,
    "pickle.find_class": _unpickled,
    "os.rename": _renamed,
    "os.mkdir": _made_folder,
    "os.putenv": _variable_set,
    "os.unsetenv": _variable_set,
}


_OF_FILES = (_opened, tested, built, _listed)  # which libraries call thousands of times on their own files


def _is_our_work(cell: Recorder, handler: Callable[..., None]) -> bool:
    """What oryxnb opens when a cell calls it is not that cell's to depend on."""
    if handler in (built, variable_read, _unpickled):
        return False
    packages = _call().packages
    packages = packages[: packages.index("IPython")] if "IPython" in packages else packages
    is_ours = "oryxnb" in packages and _MACHINERY.isdisjoint(packages)
    if is_ours and any(str(each.f_globals.get("__name__")).startswith(_FLOWS) for each in callers()):
        return False  # a flow's files are those of the cell that runs it
    cell.ran_tasks |= is_ours
    return is_ours


def _tell_wiring(reads: WiringReads, handler: Callable[..., None], *arguments: Any) -> None:
    if handler is not built:
        if not _is_our_work(reads, handler):
            handler(reads, *arguments)
    elif isinstance(path := arguments[0], str) and not is_in_python(path):
        call = _call()
        if not call.direct and "oryxnb" not in call.packages and _is_relevant(path, call):
            reads.given_to_a_library(path)


def report(handler: Callable[..., None], *arguments: Any) -> None:
    if hearing and (reads := hearing.pop(thread := threading.get_ident(), None)):
        try:  # it is out of the list meanwhile, or it would hear itself
            with unseen():
                _tell_wiring(reads, handler, *arguments)
        finally:
            hearing[thread] = reads
    if is_unseen():
        return
    is_a_librarys = type(arguments[0]) is str and is_in_python(arguments[0]) if arguments else False
    for recorder in recorders() or ([] if is_a_librarys and handler in _OF_FILES else cell_recorders()):
        with unseen():
            if recorder in following and _is_our_work(recorder, handler):
                continue
            handler(recorder, *arguments)
