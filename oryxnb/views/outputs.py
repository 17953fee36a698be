"""A stored output, ready to be looked at: in the inspector, and in the report."""

from __future__ import annotations

import json
import pprint
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from oryxnb.basics import library_of
from oryxnb.views.words import data_url
from oryxnb.workflow.pictures import picture_of

if TYPE_CHECKING:
    from oryxnb.store import Target

_LONGEST_TEXT = 20_000


@contextmanager
def closing_figures() -> Iterator[None]:
    """Unpickling a figure opens it in pyplot, and the end of the next cell would show it."""

    def open_figures() -> set[int]:
        return set(pyplot.get_fignums()) if (pyplot := sys.modules.get("matplotlib.pyplot")) else set()

    before = open_figures()
    try:
        yield
    finally:
        for number in open_figures() - before:
            sys.modules["matplotlib.pyplot"].close(number)


class Output:
    """Each part is worked out when it is first asked for."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @cached_property
    def value(self) -> Any:
        with closing_figures():
            return self.target.load()

    @cached_property
    def is_table(self) -> bool:
        if self.target.format == "parquet":
            return True
        pandas = sys.modules.get("pandas") if (value := self.value) is not None else None
        is_pandas = pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)
        return is_pandas or hasattr(type(value), "__arrow_c_stream__")

    @cached_property
    def html(self) -> Markup | None:
        """For the kinds of value that are drawn here, where their text is sure to stay text."""
        if self.is_table:
            from oryxnb.datasets import summarize_output

            return Markup(summarize_output(self.target)._repr_html_())
        if self.target.format == "markdown":
            from markdown_it import MarkdownIt

            return Markup(f'<div class="ob-prose">{MarkdownIt("js-default").render(self.value)}</div>')
        if png := picture_of(self.value):
            return Markup('<img alt="A figure" src="{}">').format(data_url(png))
        return None

    @cached_property
    def own_html(self) -> str | None:
        """What the value draws of itself. It is not escaped."""
        return self.value._repr_html_() if hasattr(type(self.value), "_repr_html_") else None

    @cached_property
    def plotly_figure(self) -> Any:
        """As JSON's types, if it is one."""
        is_one = not self.is_table and library_of(self.value) == "plotly" and hasattr(self.value, "to_json")
        return json.loads(self.value.to_json()) if is_one else None

    @property
    def why_not_drawn(self) -> str:
        """For a value that a page with no outside files would leave blank."""
        if library_of(self.value) == "altair":
            return "To have Altair charts in the report, run: pip install vl-convert-python"
        is_scripted = "<script" in (self.own_html or "").lower()
        return "This draws itself with a script, which the report doesn't run." * is_scripted

    @cached_property
    def text(self) -> str:
        value = self.value
        if type(value) in (list, dict) and len(value) > _LONGEST_TEXT // 20:
            return f"{type(value).__name__} of {len(value):,} items:\n{repr(value)[:_LONGEST_TEXT]}…"
        text = value if isinstance(value, str) else pprint.pformat(value, width=100, sort_dicts=False)
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
