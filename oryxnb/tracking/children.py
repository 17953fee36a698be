"""Putting what a task's child processes print into its log.

They write to the process's own descriptors, which a kernel shows under whichever cell is running.
"""

from __future__ import annotations

import codecs
import contextvars
import functools
import os
import subprocess
import sys
import threading
import weakref
from typing import Any

from oryxnb.tracking import printing
from oryxnb.tracking.recorder import Recorder, recorders, unseen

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
    ]
