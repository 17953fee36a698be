"""A dataset as HTML: its progress, its failure or its summary. And the list of datasets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from oryxnb.views.summary import render, summary_html

if TYPE_CHECKING:
    from oryxnb.datasets.summary import Summary


def dataset_html(info: dict[str, Any], summary: Summary | None) -> str:
    code = f"import oryxnb; oryxnb.get_dataset({info['name']!r}).summary()"
    return render("dataset.html", info=info, summary=summary and Markup(summary_html(summary, code)))


def datasets_html(infos: list[dict[str, Any]]) -> str:
    return render("datasets.html", infos=infos)
