"""Tab completion of `%oryx`: commands, options, targets, parameters and their choices."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher

from oryxnb.cli.commands import COMMANDS, TARGET
from oryxnb.cli.line import quoted, split
from oryxnb.cli.subject import classes_of, names_to_offer, resolve
from oryxnb.errors import OryxError
from oryxnb.tasks.parameters import BoolParameter, ChoiceParameter, EnumParameter

_LINE = re.compile(r"\s*(?:[\w\s,]+=\s*)?(%%?)oryx\s+(.*?)(\S*=\"[^\"]*|\S*)")


def matcher_for(namespace: dict[str, Any]) -> Any:
    @context_matcher(identifier="oryxnb", priority=100)  # type: ignore[untyped-decorator]
    def complete(context: CompletionContext) -> Any:
        if not (line := _LINE.fullmatch(context.text_until_cursor)):
            return {"completions": [], "suppress": False}
        typed = line[3]
        # IPython replaces only its own token, which begins after a `=` or a `-`.
        skip = max(0, len(typed) - len(context.token))
        found = [
            word
            for word in _candidates(line[1] == "%%", split(line[2]), typed, namespace)
            if word.startswith(typed)
            or (word.replace('="', "=", 1).startswith(typed) and word.startswith(typed[:skip]))
        ]
        return {
            "completions": [SimpleCompletion(word[skip:], type="keyword") for word in found],
            "suppress": bool(found),
        }

    return complete


def _candidates(in_cell: bool, before: list[str], typed: str, namespace: dict[str, Any]) -> Iterator[str]:
    if not before or before == ["help"]:
        yield from (name for name, each in COMMANDS.items() if before or each.cell == in_cell)
    elif not (command := COMMANDS.get(before[0])):
        return
    elif typed.startswith("-"):
        yield from command.flags
    elif before[-1] == "--only":
        yield from names_to_offer(namespace)
    elif TARGET in command.arguments or command.name == "summary":
        known = names_to_offer(namespace)
        names = [word for word in before[1:] if word in known]
        try:
            subject = resolve(names, namespace)
        except OryxError:
            return
        if subject.task is None:
            yield from (name for name in known if name not in names)
        if names or "=" in typed:
            given = {word.partition("=")[0] for word in before}
            for name, parameter in (pair for cls in classes_of(subject) for pair in cls.get_params()):
                if typed.startswith(f"{name}="):
                    yield from (f"{name}={quoted(value)}" for value in _values(parameter))
                elif name not in given:
                    yield f"{name}="


def _values(parameter: Any) -> list[Any]:
    if isinstance(parameter, EnumParameter):
        return list(parameter.enum.__members__)
    if isinstance(parameter, ChoiceParameter):
        return parameter.choices
    return [True, False] if isinstance(parameter, BoolParameter) else []
