"""Putting what a task's child processes print into its log.

They write to the process's own descriptors, which a kernel shows under whichever cell is running.
"""

from __future__ import annotations

import codecs
import contextvars
import functools
import os
import select
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from typing import Any

from oryxnb.tracking import printing
from oryxnb.tracking.recorder import Recorder, active, recorders, unseen

_LAST_WORDS_SECONDS = 0.25  # a child's own child may keep the pipe open long after
_readers: weakref.WeakKeyDictionary[Any, threading.Thread] = weakref.WeakKeyDictionary()


def _listener() -> Recorder | None:
    """In a script's own run, children keep the terminal."""
    recorder = next(iter(recorders()), None)
    return recorder if recorder and (not recorder.echo or "ipykernel" in sys.modules) else None


def _read(pipe: int, recorder: Recorder) -> None:
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    while data := os.read(pipe, 1 << 16):
        printing.note(recorder, text := decode(data))
        if recorder.echo:
            with unseen():
                sys.stdout.write(text)
    os.close(pipe)


class _PoolOutput:
    """What a pool's process prints. joblib keeps it for later tasks, and for cells."""

    def __init__(self, starter: Recorder) -> None:
        self._starter, self._lock = weakref.ref(starter), threading.Lock()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._pipe, self.theirs = os.pipe()
        os.set_blocking(self._pipe, False)
        _pools.add(self)
        threading.Thread(target=self._read, name="oryx-child", daemon=True).start()

    def _read(self) -> None:
        waiting = select.poll()
        waiting.register(self._pipe, select.POLLIN)
        while self in _pools:
            waiting.poll()
            self.pass_on()

    def pass_on(self, ending: Recorder | None = None) -> None:
        with self._lock, suppress(BlockingIOError), unseen():
            while self in _pools:
                if not (data := os.read(self._pipe, 1 << 16)):
                    _pools.discard(self)
                    os.close(self._pipe)
                    return
                running, starter = list(filter(None, [ending, *active.copy().values()])), self._starter()
                recorder = starter if starter in running else next(iter(running), None)
                if recorder:
                    printing.note(recorder, self._decode(data))
                if not recorder or recorder.echo:
                    with suppress(OSError):
                        os.write(1, data)


_pools: set[_PoolOutput] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)


def hear_out(recorder: Recorder) -> None:
    """A pool's last words may still be on their way when its task ends."""
    for pool in _pools.copy():
        pool.pass_on(recorder)


def _pool_wrappers() -> list[tuple[Any, str, Any]]:
    """loky and multiprocessing start fresh processes without `subprocess`."""
    if not (module := sys.modules.get("_posixsubprocess")):
        return []
    start = module.fork_exec

    @functools.wraps(start)
    def started(command: Any, *args: Any) -> Any:
        is_inherited = args[7:11] == (-1,) * 4  # both ends of its stdout and its stderr
        if not is_inherited or "resource_tracker" in str(command) or not (recorder := _listener()):
            return start(command, *args)
        if os.fsdecode(command[0]) == sys.executable:  # else Python holds back what it prints to a pipe
            command = [command[0], "-u", *command[1:]]
        pipe = _PoolOutput(recorder).theirs
        try:
            return start(command, *args[:7], -1, pipe, -1, pipe, *args[11:])
        finally:
            os.close(pipe)

    return [(module, "fork_exec", started)]


def wrappers() -> list[tuple[Any, str, Any]]:
    start: Any = subprocess.Popen.__init__
    wait, system = subprocess.Popen.wait, os.system

    @functools.wraps(start)
    def started(child: Any, *args: Any, **options: Any) -> None:
        inherited = [name for name in ("stdout", "stderr") if options.get(name) is None]
        if args[4:] or not inherited or not (recorder := _listener()):
            start(child, *args, **options)
            return
        ours, theirs = os.pipe()
        run = contextvars.copy_context().run  # it tells a kernel which cell this is
        reader = threading.Thread(target=run, args=(_read, ours, recorder), name="oryx-child", daemon=True)
        reader.start()
        try:
            start(child, *args, **options | dict.fromkeys(inherited, theirs))
            _readers[child] = reader
        finally:
            os.close(theirs)

    @functools.wraps(wait)
    def waited(child: Any, timeout: float | None = None) -> int:
        code = wait(child, timeout)
        if reader := _readers.pop(child, None):
            reader.join(_LAST_WORDS_SECONDS)
        return code

    @functools.wraps(system)
    def in_a_shell(command: Any) -> int:
        if not _listener():
            return system(command)
        code = subprocess.call(command, shell=True)
        return code if os.name == "nt" else -code if code < 0 else code << 8

    return [
        (subprocess.Popen, "__init__", started),
        (subprocess.Popen, "wait", waited),
        (os, "system", in_a_shell),
        *_pool_wrappers(),
    ]
