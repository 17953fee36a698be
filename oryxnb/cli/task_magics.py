"""Magics in a `%%oryx task` cell.

A magic gets its code as text, and runs it among the notebook's names. So it would miss the task's inputs,
lose what it assigns, and hide what it reads.
"""

from __future__ import annotations

import ast
from typing import Any

from oryxnb.cli.commands import UsageError

_WITHOUT_PYTHON = {"matplotlib", "sx", "system", "bash", "sh"}


def as_a_tasks_code(cell: str, shell: Any) -> str:
    """The cell as Python, line for line, without `%time`. A magic that may use Python names is refused."""
    return _plain(shell.transform_cell(cell), shell)


def _plain(source: str, shell: Any) -> str:
    transform = shell.input_transformer_manager.transform_cell
    lines = source.encode().split(b"\n")
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), given):
                texts = [each.value for each in given if isinstance(each, ast.Constant)]
            case _:
                continue
        match method, texts:
            case "run_cell_magic", ["time", "", str(body)]:
                blank = body[: len(body) - len(body.lstrip())].count("\n")
                code = "\n" * (1 + blank) + _plain(transform(body), shell).rstrip()
            case "run_line_magic", ["time", str(statement)]:
                code = _plain(transform(statement), shell).strip() or "pass"
            case "run_line_magic" | "run_cell_magic", [str(name), str(line), *_]:
                magic = "%" * (1 + (method == "run_cell_magic")) + name
                if name not in _WITHOUT_PYTHON:
                    raise UsageError(
                        f"{magic} can't be used in a task's cell, because it works on the notebook's "
                        "variables and not on the task's. Write it as plain Python, or move it out."
                    )
                _refuse_expansion(line, f"{magic} {line}")
                continue
            case "system" | "getoutput", [str(command)]:
                _refuse_expansion(command, f"!{command}")
                continue
            case _:
                continue
        whole = lines[node.lineno - 1]  # IPython puts each call on one line
        lines[node.lineno - 1] = whole[: node.col_offset] + code.encode() + whole[node.end_col_offset :]
    return b"\n".join(lines).decode()


def _refuse_expansion(text: str, shown: str) -> None:
    from IPython.utils.text import DollarFormatter

    try:
        names = [name for _, name, _, _ in DollarFormatter().parse(text) if name]
    except ValueError:  # a lone brace, for which IPython expands nothing
        return
    if names:
        raise UsageError(
            f"In a task's cell, `{shown}` would take {names[0]} from the notebook and not from the task. Use "
            "subprocess.run([...]). For the shell's own $ and braces, write $$, {{ and }}."
        )
