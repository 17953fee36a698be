"""What `%oryx run`, `dag` and `status` do with an operator flow."""

from __future__ import annotations

import ast
import os
import re
from contextlib import suppress
from typing import Any

from oryxnb.cli.commands import Call, UsageError
from oryxnb.cli.line import named_once
from oryxnb.cli.subject import is_operator_flow, is_target, resolve, value_named
from oryxnb.errors import OryxError, suggest, typed

_OPTIONS = ("chunk_size", "on_error", "allow_all_set_aside", "context")


def operator_flow(call: Call, takes_more: bool = False) -> Any:
    """The flow that the first word names, or None."""
    name, *rest = call.args.target or [""]
    if not is_operator_flow(flow := value_named(name, call.namespace)):
        return None
    if rest and not takes_more:
        raise UsageError(f"{name} is an operator flow, and takes nothing after it. Remove: {' '.join(rest)}")
    return flow


def run_flow(call: Call, flow: Any) -> Any:
    name, *words = call.args.target
    if call.args.workers or call.args.background:
        raise UsageError(f"An operator flow runs in the cell. For that option, put {name} in a FlowTask.")
    settings = [word for word in words if re.match(r"[\w.]+=", word) and not os.path.exists(word)]
    named_once(settings)
    sources = [word for word in words if word not in settings]
    is_task = (
        sources and not os.path.isfile(sources[0]) and is_target(value_named(sources[0], call.namespace))
    )
    if len(sources) != 1 and not is_task:
        raise UsageError(
            f"Say what to send through {name}: one variable, task or file, "
            f"as in: {typed('run', f'{name} sales.csv')}"
        )
    own = [word for word in settings if not is_task or word.partition("=")[0] in _OPTIONS]
    if not is_task:
        source = _source(sources[0], call.namespace)
        return flow.run(source, **dict(_option(word, isinstance(source, str | os.PathLike)) for word in own))
    options = dict(map(_option, own))
    try:
        workflow = resolve([word for word in words if word not in own], call.namespace).workflow()
    except OryxError as error:
        error.args = (f"{error} The flow's own options are {', '.join(_OPTIONS)}.",)
        raise
    return flow.run(workflow.run().load(), **options)


def _option(word: str, reads_a_file: bool = False) -> tuple[str, Any]:
    from oryxnb.operators.sources import reading_options
    from oryxnb.tables import ReadOptions

    name, _, text = word.partition("=")
    if name not in (known := [*_OPTIONS, *(reading_options() if reads_a_file else ())]):
        raise UsageError(f"A flow's run has no option {name!r}.{suggest(name, known)}")
    if name in ReadOptions.__dataclass_fields__ and not text.startswith(("[", "{")):
        return name, getattr(ReadOptions.from_text({name: text}), name)
    with suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    return name, text


def _source(word: str, namespace: dict[str, Any]) -> Any:
    value = None if os.path.isfile(word) else value_named(word, namespace)
    if value is None and word.isidentifier() and not os.path.exists(word):
        known = [name for name in namespace if name[:1] != "_"]
        raise UsageError(f"There is no variable, task or file called {word!r}.{suggest(word, known)}")
    return word if value is None else value
