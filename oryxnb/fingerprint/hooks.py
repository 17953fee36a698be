"""How reads reach the recorder.

Python's audit events name what `open`, `glob`, `listdir` and `sqlite3` touch. Nothing names a file
that is only tested for, or that pyarrow or polars open natively; but those all pass the path through
`os.stat` or `os.path.expanduser` first, so these are wrapped. Outside a task each hook does nothing.
"""

from __future__ import annotations

import functools
import glob
import os
import re
import sys
from collections.abc import Callable
from importlib.util import source_from_cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from oryxnb.fingerprint import seeds
from oryxnb.fingerprint.databases import watch_duckdb
from oryxnb.fingerprint.modules import watch_imports, when_imported
from oryxnb.fingerprint.places import is_installed, within
from oryxnb.fingerprint.recorder import Recorder, active, callers, package_of, recorders, unseen
from oryxnb.fingerprint.values import digest_value

_MACHINERY = {"importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "linecache"}
_MACHINERY |= {"inspect", "traceback", "warnings", "tempfile", "zoneinfo", "mimetypes", "sysconfig"}
_MACHINERY |= {"platform", "threadpoolctl", "loky", "ctypes"}
_SETTINGS_READERS = {"os", "posixpath", "ntpath", "collections", "string", "pydantic_settings", "decouple"}
_PATH_HELPERS = {"_stringify_path", "normalize_filepath", "_expand_user", "memory_map", "OSFile"}
_WRITER = re.compile(r"_?(write|to_|sink|save)")
_SYSTEM = ("/proc", "/sys", "/dev")
_CONFIGURATION = ("/etc", *(os.path.expanduser(f"~/{name}") for name in (".aws", ".config", ".netrc")))


class _Call(NamedTuple):
    """The frames between a hook and the user's own line."""

    packages: list[str]
    functions: list[str]
    user_names: tuple[str, ...]

    @property
    def direct(self) -> bool:
        return sys.stdlib_module_names.issuperset(self.packages)


def _call() -> _Call:
    packages: list[str] = []
    functions: list[str] = []
    for frame in callers():
        code = frame.f_code
        if not is_installed(code.co_filename):
            return _Call(packages, functions, code.co_names)
        if frame.f_globals.get("__name__") == "oryxnb.engine.attempt":
            break
        packages.append(package_of(frame))
        functions.append(code.co_name)
    return _Call(packages, functions, ())


def _text(path: Any) -> str | None:
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None


def _is_relevant(path: str, call: _Call) -> bool:
    if not _MACHINERY.isdisjoint(call.packages) or "\0" in path:
        return False
    return not any(within(path, folder) for folder in _SYSTEM + (() if call.direct else _CONFIGURATION))


def _opened(recorder: Recorder, path: Any, mode: Any, flags: int) -> None:
    if not (name := _text(path)):
        return
    if flags & (os.O_TRUNC | os.O_EXCL):
        recorder.made(name)
        return
    if flags & (os.O_WRONLY | os.O_RDWR):
        recorder.wrote(name, replaces=False)
    call = _call()
    if "get_data" in call.functions and not is_installed(
        name
    ):  # a local module, or its data, loaded by the task
        recorder.look(
            "file", source_from_cache(name) if "__pycache__" in name and name.endswith(".pyc") else name
        )
    elif not flags & os.O_WRONLY and _is_relevant(name, call) and "rmtree" not in call.functions:
        recorder.look("file", name)


def _listed(recorder: Recorder, path: Any) -> None:
    call, name = _call(), _text("." if path is None else path)
    matching = "glob" in call.packages or {"_select_from", "_iterate_directories"} & set(call.functions)
    if name and not matching and not is_installed(name) and _is_relevant(name, call):
        recorder.look("listing", name)


def _matched(recorder: Recorder, pattern: Any, folder: Any = None) -> None:
    name = os.path.join(glob.escape(_text(folder) or ""), os.fsdecode(pattern))
    if not is_installed(name) and _is_relevant(name, _call()):
        recorder.look("pattern", name)


def _connected(recorder: Recorder, database: Any) -> None:
    name = _text(database) or ":memory:"
    if name.startswith("file:"):
        from urllib.request import url2pathname

        name = url2pathname(name.removeprefix("file:").partition("?")[0])
    if ":memory:" not in name:
        recorder.database(name)


def _spawned(recorder: Recorder, program: Any, arguments: Any = (), folder: Any = None, *_: Any) -> None:
    if _MACHINERY.isdisjoint(_call().packages):
        recorder.untracked.add("another process")
        words = [program, *(arguments if isinstance(arguments, list | tuple) else [arguments])]
        texts = [text for word in words if (text := _text(word))]
        for word in {*texts, *re.findall(r"[^\s'\"<>|;=]+", " ".join(texts))}:
            path = os.path.join(_text(folder) or "", word)
            if (
                os.path.isfile(path)
                and not is_installed(path)
                and not (os.path.isabs(path) and os.access(path, os.X_OK))
            ):
                recorder.look("file", path)
                recorder.wrote(path, replaces=False)  # the program may be writing it


def _changed(recorder: Recorder, *paths: Any) -> None:
    for name in filter(None, map(_text, paths)):
        recorder.wrote(name)


def _renamed(recorder: Recorder, old: Any, new: Any, *_: Any) -> None:
    _changed(recorder, old)
    recorder.made(os.fsdecode(new))


def _made_folder(recorder: Recorder, path: Any, *_: Any) -> None:
    if not os.path.exists(path):
        _changed(recorder, path)


def _tested(recorder: Recorder, path: Any) -> None:
    call, name = _call(), _text(path)
    if not name or is_installed(name) or not _is_relevant(name, call) or "glob" in call.packages:
        return
    if call.functions == ["isdir"] and _PATH_HELPERS.intersection(call.user_names):
        recorder.source(name)
    elif "getmtime" in call.functions and not call.direct:  # a library checking its cache of the file
        recorder.look("file", name)
    elif not within(os.getcwd(), os.path.abspath(name)) and "makedirs" not in call.functions:
        recorder.look("exists", name)


def _expanded(recorder: Recorder, path: Any) -> None:
    call, name = _call(), _text(path)
    if name and _PATH_HELPERS.intersection(call.functions) and _is_relevant(name, call):
        # A compiled function has no frame, so the user's own code must say whether it writes.
        verbs = {each.partition("_")[0] for each in call.user_names} & {"read", "open", "input", "write"}
        if any(map(_WRITER.match, call.functions)) or (
            call.functions[-1] in _PATH_HELPERS and verbs == {"write"}
        ):
            recorder.made(os.path.expanduser(name))
        elif call.packages[0] != "pandas" or not os.path.isdir(name):
            recorder.source(name)


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "glob.glob/2": lambda recorder, pattern, _, folder, __: _matched(recorder, pattern, folder),
    "pathlib.Path.glob": lambda recorder, folder, pattern: _matched(recorder, pattern, folder),
    "pathlib.Path.rglob": lambda recorder, folder, pattern: _matched(recorder, f"**/{pattern}", folder),
    "sqlite3.connect": _connected,
    "subprocess.Popen": _spawned,
    "os.system": _spawned,
    "os.fork": lambda recorder: recorder.untracked.add("another process"),
    "socket.connect": lambda recorder, *_: recorder.untracked.add("the network"),
    "os.remove": lambda recorder, path, _: _changed(recorder, path),
    "os.rename": _renamed,
    "os.mkdir": _made_folder,
    "os.putenv": lambda recorder, name, _: recorder.wrote(f"${os.fsdecode(name)}"),
}


def _report(handler: Callable[..., None], *arguments: Any) -> None:
    for recorder in recorders():
        with unseen():
            handler(recorder, *arguments)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and active:
        _report(_EVENTS[event], *arguments)


def _wrap(owner: Any, name: str, before: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        before(*args, **kwargs)
        return original(*args, **kwargs)

    wrapper.__oryx_original__ = original  # type: ignore[attr-defined]
    wrapper.__module__, wrapper.__qualname__ = owner.__name__, name  # so that it pickles by name
    for supported in (
        os.supports_fd,
        os.supports_dir_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    ):
        if original in supported:
            supported.add(wrapper)
    setattr(owner, name, wrapper)


def _on_path(handler: Callable[..., None]) -> Callable[..., None]:
    def before(*args: Any, **kwargs: Any) -> None:
        if active and args and kwargs.get("dir_fd") is None and kwargs.get("follow_symlinks", True):
            _report(handler, args[0])

    return before


def watched(value: Any) -> Any:
    """The wrapped form of a function that was imported by name before it was wrapped."""
    if callable(value) and not isinstance(value, type):
        for owner in filter(None, (os, os.path, sys.modules.get("duckdb"))):
            if wrapper := _wrappers_in(owner).get(id(value)):
                return wrapper
    return value


@functools.cache
def _wrappers_in(module: ModuleType) -> dict[int, Any]:
    functions = [each for each in vars(module).values() if type(each) is FunctionType]
    return {id(each.__oryx_original__): each for each in functions if hasattr(each, "__oryx_original__")}


class _WatchedEnviron(type(os.environ)):  # type: ignore[misc]
    def __getitem__(self, name: str) -> Any:
        if active:
            _report(_variable_read, name)
        return super().__getitem__(name)

    def __iter__(self) -> Any:
        if active:
            _report(_variable_read, "")
        return super().__iter__()


def _variable_read(recorder: Recorder, name: str) -> None:
    call = _call()
    # Libraries read variables of their own all the time; HOME is read to expand "~".
    if _SETTINGS_READERS.issuperset(call.packages) and "expanduser" not in call.functions:
        recorder.variable(name)


def _watch_seed(module: ModuleType) -> None:
    def note(*args: Any, **kwargs: Any) -> None:
        for recorder in recorders():
            recorder.seeded.add(module.__name__)
        if not recorders():
            seeds.given[module.__name__] = digest_value([args, kwargs])

    _wrap(module, "seed", note)


def watch_session() -> None:
    """What must be seen from the start: imports, and seeds given in cells."""
    watch_imports()
    for module in seeds.MODULES:
        when_imported(module, _watch_seed)


@functools.cache
def watch_reads() -> None:
    sys.addaudithook(_audit)
    for owner, name in [(os, "stat"), (os, "access")]:
        _wrap(owner, name, _on_path(_tested))
    for name in ("exists", "isfile", "isdir"):
        if not hasattr(getattr(os.path, name), "__code__"):  # native on Windows, without os.stat
            _wrap(os.path, name, _on_path(_tested))
    _wrap(os.path, "expanduser", _on_path(_expanded))
    os.environ.__class__ = _WatchedEnviron
    when_imported("duckdb", _watch_duckdb)
    _wrappers_in.cache_clear()


def _watch_duckdb(duckdb: ModuleType) -> None:
    watch_duckdb(duckdb, _report)
    _wrappers_in.cache_clear()
