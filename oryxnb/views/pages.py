"""The HTML templates of graphs and results. Everything put into them is escaped."""

from __future__ import annotations

import time
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oryxnb.views import picture, summary_words, words


@cache
def shared_style() -> str:
    return files("oryxnb.views").joinpath("templates/shared.css").read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("oryxnb.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        words=words, style=Markup(shared_style()), kernel_only_icon=Markup(picture.kernel_only_icon())
    )
    environment.filters.update(
        icon=lambda status: Markup(picture.icon(status)),
        png_url=words.data_url,
        grouped="{:,}".format,
        size=summary_words.size,
        moment=lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)),
    )
    return environment


def macros(template: str) -> Any:
    """A template's macros, as functions that give `Markup`."""
    return _environment().get_template(f"{template}.html").module
