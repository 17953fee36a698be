"""The table of `%oryx` commands, and how a line finds its command.

A module adds a command by decorating a function, whose docstring is the help:

    @command("summary", TARGET, argument("--by", help="a column"), examples=["%oryx summary Delays"])
    def summary(call: Call) -> object:
        '''Summarise a task's output.'''

What the function returns is the magic's value. Such modules are imported by `%load_ext`, so they import
anything heavy inside their functions.
"""

from __future__ import annotations

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from oryxnb.cli.line import UsageError as UsageError
from oryxnb.errors import Reader, suggest, typed
from oryxnb.kernel import kernel

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@dataclass(frozen=True)
class Call:
    """One use of a command."""

    shell: Any  # IPython's, or None from the `oryxnb` program, which gives `names`
    args: argparse.Namespace
    cell: str = ""
    names: dict[str, Any] | None = None

    @property
    def namespace(self) -> dict[str, Any]:
        return self.shell.user_ns if self.names is None else self.names

    def workflow(self) -> Any:
        """The workflow that the TARGET words name."""
        from oryxnb.cli.subject import resolve

        return resolve(self.args.target, self.namespace).workflow()


@dataclass(frozen=True)
class Argument:
    flags: tuple[str, ...]
    options: dict[str, Any]


def argument(*flags: str, **options: Any) -> Argument:
    """Takes what `argparse.ArgumentParser.add_argument` takes."""
    return Argument(flags, options)


# Gives `args.target`, a list of words. Tab completes the names of tasks and their parameters in it.
TARGET = argument(
    "target",
    nargs="*",
    metavar="TARGET",
    help="a task or a workflow, then name=value parameters; without it, all of the notebook's tasks",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        program, name = self.prog.replace("%%", "%").split()
        raise UsageError(f"{self.prog}: {message}. See: {program} help {name}")


@dataclass(frozen=True)
class Command:
    name: str
    action: Callable[[Call], Any]
    arguments: Sequence[Argument]
    examples: Sequence[str]
    cell: bool

    @property
    def spelling(self) -> str:
        return (
            f"oryxnb {self.name}" if kernel[Reader].file else f"{'%%' if self.cell else '%'}oryx {self.name}"
        )

    @property
    def description(self) -> str:
        return inspect.getdoc(self.action) or ""

    def parser(self) -> argparse.ArgumentParser:
        parser = _Parser(self.spelling, add_help=False, allow_abbrev=False)
        for each in self.arguments:
            parser.add_argument(*each.flags, **each.options)
        return parser

    @property
    def flags(self) -> list[str]:
        return [*(flag for each in self.arguments for flag in each.flags if flag.startswith("-")), "--help"]

    def parse(self, words: list[str]) -> argparse.Namespace:
        for flag in [word.partition("=")[0] for word in words if re.match("--[a-zA-Z]", word)]:
            if flag not in self.flags:
                hint = suggest(flag, self.flags)
                if any(each.flags == TARGET.flags for each in self.arguments):
                    hint += f" For a parameter, write {flag[2:].replace('-', '_')}=..."
                raise UsageError(f"{self.spelling} has no option {flag}.{hint}")
        return self.parser().parse_intermixed_args(words)

    def help(self) -> str:
        usage, _, options = self.parser().format_help().partition("\n\n")
        lines = [line for example in self.examples for line in example.splitlines()]
        if kernel[Reader].file:
            lines = [typed(self.name, line.partition(f"%oryx {self.name}")[2].strip()) for line in lines]
        examples = "".join(f"\n  {line}" for line in lines)
        parts = [usage.strip(), self.description, options.strip(), examples and f"examples:{examples}"]
        return "\n\n".join(filter(None, parts))


COMMANDS: dict[str, Command] = {}


def command(
    name: str, *arguments: Argument, examples: Sequence[str] = (), cell: bool = False
) -> Callable[[Callable[[Call], Any]], Callable[[Call], Any]]:
    """Add `%oryx NAME` to the table, or with `cell=True`, `%%oryx NAME`."""

    def add(action: Callable[[Call], Any]) -> Callable[[Call], Any]:
        COMMANDS[name] = Command(name, action, arguments, examples, cell)
        return action

    return add


def find(name: str) -> Command:
    if name not in COMMANDS:
        raise UsageError(f"%oryx has no command {name!r}.{suggest(name, COMMANDS)} See: %oryx help")
    return COMMANDS[name]


def dispatch(shell: InteractiveShell, line: list[str], cell: str | None) -> Any:
    name, *words = line or ["show" if cell is None else "task"]
    if name in ("-h", "--help"):
        name, words = "help", []
    chosen = find(name)
    if "--help" in words or "-h" in words:
        return print(chosen.help())
    if chosen.cell != (cell is not None):
        place = "as the first line of a cell" if chosen.cell else "with one %"
        raise UsageError(f"Write it {place}: {chosen.spelling}")
    return chosen.action(Call(shell, chosen.parse(words), cell or ""))


@command("help", argument("command", nargs="?"), examples=["%oryx help", "%oryx help reset"])
def show_help(call: Call) -> None:
    """List the commands, or explain one."""
    if call.args.command:
        return print(find(call.args.command).help())
    for each in sorted(COMMANDS.values(), key=lambda each: (each.cell, each.name == "help")):
        print(f"{each.spelling:<19}{each.description.splitlines()[0]}")
    print("\nA target is a task or a workflow, then name=value parameters: %oryx run Load origin=JFK")
    print("For a command's options and examples: %oryx run --help")
