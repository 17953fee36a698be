"""The patches to an IPython shell: standing between it and a cell's statements, and hearing its output."""

from __future__ import annotations

import base64
import sys
import threading
from collections.abc import Callable
from typing import Any

from oryxnb.tracking.recorder import recorders, unseen

Output = tuple[Any, ...]  # its kind, then what it takes to show it again
_ABSENT = object()


def patch(owner: Any, name: str, replacement: Callable[..., Any]) -> Callable[[], None]:
    """`replacement` gets the original first. Gives what undoes the patch."""
    original, before, is_on = getattr(owner, name), vars(owner).get(name, _ABSENT), [True]

    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs) if is_on else original(*args, **kwargs)

    def undo() -> None:
        is_on.clear()  # another patch may lie over this one
        if vars(owner).get(name) is patched:
            delattr(owner, name) if before is _ABSENT else setattr(owner, name, before)

    setattr(owner, name, patched)
    return undo


def intercept(shell: Any, runner: Callable[..., Any]) -> Callable[[], object]:
    def unheard(original: Any, *args: Any, **kwargs: Any) -> Any:
        with unseen():  # to show a traceback, IPython looks for every module's file
            return original(*args, **kwargs)

    def publish(original: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        for task in recorders() if "image/png" in data else ():
            if task.pictures is not None:
                png = data["image/png"]
                task.pictures.append(png if isinstance(png, str) else base64.b64encode(png).decode())
        return original(data, *args, **kwargs)

    undo = [patch(shell, "run_ast_nodes", runner), patch(shell, "showtraceback", unheard)]
    undo.append(patch(shell.display_pub, "publish", publish))
    return lambda: [each() for each in undo]


class Tape:
    """All that a shell shows until `stop`, in order. With `mute`, it reaches only the tape."""

    value: Any = None  # of the last expression

    def __init__(self, shell: Any, mute: bool = False) -> None:
        self.outputs: list[Output] = []
        self._mute, self._depth = mute, 0  # a terminal shows a display by printing it
        hook, publisher = shell.displayhook, shell.display_pub
        self._undo = [
            patch(publisher, "publish", self._display),
            patch(publisher, "clear_output", self._clear),
            patch(hook, "write_format_data", self._result),
            patch(shell, "showtraceback", self._error),
            patch(shell, "_showtraceback", self._traceback),
            patch(hook, "update_user_ns", self._keep),
            *(patch(hook, name, self._pass) for name in ("write_output_prompt", "finish_displayhook")),
            *(patch(getattr(sys, name), "write", self._writer(name)) for name in ("stdout", "stderr")),
        ]
        if mute:  # the shell would go by the last cell that the user ran
            self._undo += [
                patch(hook, name, lambda *_: None) for name in ("quiet", "log_output", "fill_exec_result")
            ]

    def stop(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _pass(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._depth += 1
        try:
            return None if self._mute else original(*args, **kwargs)
        finally:
            self._depth -= 1

    def _writer(self, name: str) -> Callable[..., Any]:
        def write(original: Any, text: str) -> Any:
            if threading.current_thread().name.startswith("oryx") or not isinstance(text, str):
                return original(text)
            if not self._depth:
                self.outputs.append(("stream", name, text))
            return len(text) if self._mute else original(text)

        return write

    def _display(self, original: Any, data: Any, metadata: Any = None, **options: Any) -> None:
        if threading.current_thread().name.startswith("oryx"):
            return original(data, metadata, **options)  # type: ignore[no-any-return]
        self.outputs.append(("display", data, metadata, options))
        self._pass(original, data, metadata, **options)

    def _clear(self, original: Any, wait: bool = False) -> None:
        self.outputs[:] = [*(each for each in self.outputs if each[0] == "error"), ("clear", wait)]
        self._pass(original, wait)

    def _result(self, original: Any, data: Any, metadata: Any = None) -> None:
        self.outputs.append(("result", data, metadata))
        self._pass(original, data, metadata)

    def _error(self, original: Any, *args: Any, **kwargs: Any) -> None:
        self.outputs.append(("error",))
        mute, self._mute = self._mute, False  # an error is always seen
        try:
            self._pass(original, *args, **kwargs)
        finally:
            self._mute = mute

    def _traceback(self, original: Any, *parts: Any) -> None:
        self.outputs.append(("traceback", *parts))
        original(*parts)

    def _keep(self, original: Any, value: Any) -> None:
        self.value = value
        self._pass(original, value)


def play(shell: Any, outputs: list[Output], value: Any = None) -> None:
    """Show a tape again. With a `value`, its result is the cell's own, and goes into `_` and `Out`."""
    hook = shell.displayhook
    for kind, *parts in outputs:
        if kind == "stream":
            getattr(sys, parts[0]).write(parts[1])
        elif kind == "clear":
            shell.display_pub.clear_output(*parts)
        elif kind == "error":
            continue
        elif kind == "traceback":
            shell._showtraceback(*parts)
        elif kind == "display" or value is None:
            shell.display_pub.publish(parts[0], parts[1], **(parts[2] if kind == "display" else {}))
        else:
            hook.check_for_underscore()
            hook.start_displayhook()
            hook.write_output_prompt()
            hook.update_user_ns(value)
            hook.fill_exec_result(value)
            hook.write_format_data(*parts)
            hook.log_output(parts[0])
            hook.finish_displayhook()
    if value is not None and not any(kind == "result" for kind, *_ in outputs):  # it displayed itself
        hook.update_user_ns(value)
        hook.fill_exec_result(value)
