"""A plan as a tree of text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oryxnb.views import words

if TYPE_CHECKING:
    from oryxnb.engine.graph import Node

_DEEPEST = 24  # a branch starts again at the margin from here, or a long chain would be mostly spaces
_CLIPPED_PARAMS = 50


def tree(
    roots: list[Node],
    show_params: bool = True,
    clip_params: bool = False,
    indent: str = "",
    as_calls: bool = False,
) -> str:
    """Each task above its inputs. The inputs of a task that several need are listed once.

    Tasks are spelled as oryxflow does, or with `as_calls` as the commands do.
    """
    lines = []
    listed: set[int] = set()
    tops = list(dict.fromkeys(roots))
    for top in tops:  # grows as deep branches are put off
        stack: list[tuple[Node, str, bool, int]] = [(top, indent, True, 0)]
        while stack:
            node, margin, last, depth = stack.pop()
            own = node.params if show_params else {}
            params = words.one_line(str(own), _CLIPPED_PARAMS if clip_params else None) if own else ""
            label = (
                f" {node.id}  {node.status}"
                if as_calls
                else f"[{node.name}-{params} ({node.status.upper()})]"
            )
            line = f"{margin}{'+' if last else '|'}--{label}"
            if node.inputs and node.index in listed:
                line += " (see above)"
            elif node.inputs and depth == _DEEPEST:
                line += " (see below)"
                tops.append(node)
            else:
                listed.add(node.index)
                margin += "   " if last else "|  "
                for from_end, source in enumerate(reversed(node.inputs)):
                    stack.append((source, margin, not from_end, depth + 1))
            lines.append(words.one_line(line))
    return "\n".join(lines)
