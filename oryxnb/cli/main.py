"""The `oryxnb` program: the magics' commands, on a notebook's file or a `.py` file."""

from __future__ import annotations

import dataclasses
import importlib.util
import io
import json
import os
import select
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from oryxnb import __version__
from oryxnb.attempts.failures import TaskFailedError, describe
from oryxnb.cli import printing, task_commands  # noqa: F401 (which fills the table)
from oryxnb.cli.commands import COMMANDS, TARGET, Call, Command, UsageError, argument
from oryxnb.engine import events
from oryxnb.errors import OryxError, ParameterError, Reader, suggest
from oryxnb.kernel import kernel
from oryxnb.workflow import waits
from oryxnb.workflow.results import RunResult

FAILED, MISUSED, STOPPED, UNREAD = 1, 2, 130, 141
_OF_ONE_TASK = ("run", "status", "why", "dag", "diff")
_OF_THE_GRAPH = ("history", "experiments", "reset", "undo", "accept", "gc")  # these need every task defined
_DEFINING = "ORYXNB_DEFINING"  # the notebook whose cells this process, or its parent, is running
_FILE = argument("file", metavar="FILE", help="a notebook or a .py file")
_TARGET_OF_RUN = argument(
    *TARGET.flags,
    **TARGET.options
    | {
        "help": "a task or a workflow, then name=value parameters; "
        "without it, every cell of a notebook, or all the tasks of a .py file"
    },
)
_JSON = argument("--json", action="store_true", help="print the answer as JSON, and all else to stderr")
_OUTPUT = argument("--output", metavar="FILE", help="with no target, save the notebook with its outputs")


def main(words: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if words is None else words)
    kernel[Reader].file = "FILE"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what has finished is kept
    try:
        code = _main(words)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        problem, code = "Stopped. What had finished is kept.", STOPPED
    except OryxError as error:
        problem, code = str(error), MISUSED if isinstance(error, UsageError | ParameterError) else FAILED
    except (Exception, SystemExit) as error:  # from the user's file
        if isinstance(error, BrokenPipeError) and _silence_closed_pipes():
            return UNREAD
        problem, code = describe(error)[0].rstrip(), FAILED
    print(problem, file=sys.stderr)
    if "--json" in words:
        print(json.dumps({"success": False, "error": problem}))
    return code


def _silence_closed_pipes() -> bool:
    """Whether a reader such as `head` has gone. Python would fail again on flushing to it at exit."""
    if not hasattr(select, "poll"):
        return False
    streams = select.poll()
    for descriptor in (1, 2):
        streams.register(descriptor, select.POLLERR | select.POLLHUP)
    closed = streams.poll(0)
    for descriptor, _ in closed:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return bool(closed)


def _main(words: list[str]) -> int:
    if words == ["--version"]:
        print(__version__)
        return 0
    if not words or words[0] in ("help", "-h", "--help"):
        print(_find(words[1]).help() if words[1:] else _overview())
        return 0
    command = _find(words[0])
    if {"-h", "--help"}.intersection(words):
        print(command.help())
        return 0
    args = command.parse(words[1:])
    kernel[Reader].file, args.background = args.file, False
    if not args.file.endswith((".ipynb", ".py")) or not os.path.isfile(args.file):
        raise UsageError(
            f"There is no notebook or .py file at {args.file}. Try: {command.spelling} prep.ipynb"
        )
    for name in ("file", "output", "save"):  # a notebook runs in its own folder
        if getattr(args, name, None):
            setattr(args, name, os.path.abspath(getattr(args, name)))
    if command.name == "run" and args.file.endswith(".ipynb") and not args.target:
        return _run_whole(args)
    if getattr(args, "output", None):
        raise UsageError("--output saves a whole notebook. Give a notebook, and leave out the target.")
    return _answer(command, args)


def _find(name: str) -> Command:
    if name not in (known := [*_OF_ONE_TASK, *_OF_THE_GRAPH]):
        raise UsageError(f"oryxnb has no command {name!r}.{suggest(name, known)} See: oryxnb help")
    command = COMMANDS[name]
    own = [each for each in command.arguments if each.flags != ("--background",)]
    own = [_TARGET_OF_RUN if name == "run" and each is TARGET else each for each in own]
    return dataclasses.replace(command, arguments=[_FILE, *own, *[_OUTPUT] * (name == "run"), _JSON])


def _overview() -> str:
    lines = [
        f"  {name:<13}{COMMANDS[name].description.splitlines()[0]}" for name in _OF_ONE_TASK + _OF_THE_GRAPH
    ]
    return "\n".join(
        [
            "usage: oryxnb COMMAND FILE [TARGET] [name=value ...]\n",
            *lines,
            "\nFILE is a notebook or a .py file: oryxnb run prep.ipynb total floor=30",
            "With no target, `run` runs a whole notebook. For a command's options: oryxnb run --help",
        ]
    )


def _run_whole(args: Any) -> int:
    from oryxnb.cli.whole import run_notebook

    if args.workers or args.force:
        raise UsageError("--workers and --force are for a target. Name one, or set them in the notebook.")
    if args.output and not args.output.endswith(".ipynb"):
        raise UsageError(f"--output saves a notebook, so give a name that ends in .ipynb, not {args.output}.")
    report = run_notebook(args.file, args.output, printing.log)
    if not report["success"]:
        print(report["cells"][-1]["error"], file=sys.stderr)
    if args.json:
        print(json.dumps(report))
    return 0 if report["success"] else FAILED


def _answer(command: Command, args: Any) -> int:
    said, ended = io.StringIO(), list[Any]()
    with _printing_to_stderr(args.json):
        events.subscribe(lambda event: ended.append(event.run) if type(event) is events.RunFinished else None)
        stop_logging = events.subscribe(_log_work)
        namespace = _define(command, args)
        stop_logging()
        earlier, ended[:] = ended[::-1], []
        if not waits.terminal():
            events.subscribe(printing.log_tasks)
        try:
            with redirect_stdout(said if args.json and command.name != "run" else sys.stdout):
                value = command.action(Call(None, args, names=namespace))
        except TaskFailedError as error:
            print(*(each.traceback for each in error.failures[:3]), sep="\n", end="", file=sys.stderr)
            value = ended[-1].result
    if isinstance(value, RunResult):
        for run in earlier:
            value.take_in(run.result)
    if args.json:
        print(json.dumps(printing.as_data(said.getvalue().strip() if value is None else value)))
    elif value is not None and not (
        ended and ended[-1].todo and waits.terminal()
    ):  # its progress ended with it
        print(printing.as_text(value))
    return FAILED if isinstance(value, RunResult) and not value.success else 0


def _log_work(event: events.Event) -> None:
    """Of the runs that the file itself starts, only what they compute is news."""
    if isinstance(event, events.TaskChanged) and event.node in event.run.ledger.ran:
        printing.log_tasks(event)


@contextmanager
def _printing_to_stderr(is_wanted: bool) -> Iterator[None]:
    """By descriptor, which libraries and child processes write to as well."""
    own = os.dup(1)
    if is_wanted:
        os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(own, 1)
        os.close(own)


def _define(command: Command, args: Any) -> dict[str, Any]:
    """Run as much of the file as defines the tasks. Gives its names."""
    folder, name = os.path.split(args.file)
    sys.path.insert(0, folder)
    sys.argv = [args.file]
    named = [word.partition(".")[0] for word in args.target if "=" not in word]
    if name.endswith(".py"):
        return _import_script(args.file, named if command.name == "run" else None)
    from oryxnb.cli.shell import shell_for
    from oryxnb.cli.steps import Steps

    steps = Steps(args.file, args.target)
    for each in named:
        try:
            steps.check_known(each)
        except OryxError as error:
            raise UsageError(str(error)) from None
    os.chdir(folder)
    os.environ["JPY_SESSION_NAME"] = args.file  # its results are in use by that notebook
    os.environ["MPLBACKEND"] = "agg"  # or plt.show() would wait for a window to be closed
    if os.environ.get(_DEFINING) == args.file:
        raise UsageError(f"A cell of {name} runs oryxnb on {name}, in a circle. Give it the tag `explore`.")
    shell = shell_for(None)
    shell.may_run_tasks, os.environ[_DEFINING] = command.name == "run", args.file
    names = named + steps.targets * (command.name in _OF_THE_GRAPH or not named)
    for note in steps.end_at_last_run(names, may_guess=command.name not in ("run", "accept", "gc")):
        print(note, file=sys.stderr)
    shell.run_steps(steps, names)
    del os.environ[_DEFINING]
    return shell.user_ns  # type: ignore[no-any-return]


def _import_script(path: str, to_run: list[str] | None) -> dict[str, Any]:
    """Under its own name, so that `if __name__ == "__main__":` is skipped."""
    name = os.path.basename(path).removesuffix(".py")
    name += "_py" * (name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier())
    spec: Any = importlib.util.spec_from_file_location(name.replace(".", "_"), path)
    # Results that it stored as a script name its classes as `__main__`'s.
    module = sys.modules[spec.name] = sys.modules["__main__"] = importlib.util.module_from_spec(spec)
    kinds: set[type] = set()
    unsubscribe = events.subscribe(lambda event: kinds.add(type(event)))
    with open(path, "rb") as file:  # never from a cached copy, whose clock misses a quick edit
        exec(compile(file.read(), path, "exec", dont_inherit=True), vars(module))
    unsubscribe()
    if to_run is not None and events.RunStarted in kinds:
        from oryxnb.cli.steps import check_script

        check_script(path, to_run)
    return vars(module)
