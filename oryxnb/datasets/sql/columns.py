"""The names of columns in a query and in its result.

A column goes by its label, or by its slug where the query calls it that. `*` always gives the labels.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from oryxnb.tables.slugs import unique_slugs


class ColumnNames:
    def __init__(self, words: set[str], tree: dict[str, Any]) -> None:
        """`words` are those of the query that may name a column. `tree` is DuckDB's, or empty."""
        self._words, self._folded = words, {word.lower() for word in words}
        self._tree = tree
        self._labels: dict[str, set[str]] = {}  # of the columns that the views give each name
        self._doubles: set[str] = set()  # slugs of the columns that a view has under both names

    def in_view(self, labels: list[str]) -> Iterator[tuple[int, str]]:
        """Each column's position, and its name."""
        uses = Counter(map(str.lower, labels))
        for at, (label, slug) in enumerate(zip(labels, unique_slugs(labels), strict=True)):
            if uses[label.lower()] > 1:  # SQL can't tell Total from total
                names = [slug]
            elif slug == label.lower() or slug not in self._folded:
                names = [label]
            elif label.lower() in self._folded:
                names = [label, slug]
                self._doubles.add(slug)
            else:
                names = [slug]
            for name in names:
                self._labels.setdefault(name, set()).add(label)
                yield at, name

    def in_result(self, names: list[str]) -> Iterator[tuple[int, str]]:
        """The position and name of each column that is kept."""
        starred, picked = self._starred(len(names)), self._picked_inside()
        for at, name in enumerate(names):
            labels = self._labels.get(name, ())
            if at not in starred or name.lower() in picked:
                is_in_lower_case = labels and name.lower() in self._words and name not in self._words
                yield at, name.lower() if is_in_lower_case else name
            elif len(labels) != 1:
                yield at, name
            elif not (name in self._doubles and at and names[at - 1] in labels):
                yield at, min(labels)

    def _starred(self, count: int) -> range:
        """The positions in the result that its `*`s fill."""
        items = _first_select(self._tree).get("select_list", [])
        stars = [at for at, item in enumerate(items) if item["class"] == "STAR"]
        return range(stars[0], count - (len(items) - 1 - stars[-1])) if stars else range(0)

    def _picked_inside(self) -> set[str]:
        """The names that subqueries and WITH clauses give their columns, which a `*` passes on."""
        inner = [_first_select(self._tree).get("from_table"), self._tree.get("cte_map")]
        return {name.lower() for name in _picked(inner)}


def _first_select(node: dict[str, Any]) -> dict[str, Any]:
    """A UNION takes its names from its first part."""
    parts = [node.get("left"), *node.get("children", ()), node.get("child")]
    return next((_first_select(part) for part in parts if part), node)


def _picked(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        for item in node.get("select_list", ()):
            yield item["alias"] or item.get("column_names", [""])[-1]
        node = [] if node.get("class") else list(node.values())  # what is in an expression gives no column
    for child in node if isinstance(node, list) else ():
        yield from _picked(child)
