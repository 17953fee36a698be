"""A value as a picture, to show or to compare."""

from __future__ import annotations

import io
from importlib.util import find_spec
from typing import Any

from oryxnb.basics import library_of


def picture_of(value: Any) -> bytes | None:
    """As a PNG: a figure, axes or a seaborn grid, an image, or an Altair chart if it can be converted."""
    png = io.BytesIO()
    if isinstance(value, type) or library_of(value) == "pandas":  # a column may be called `figure`
        return None
    if hasattr(figure := getattr(value, "figure", value), "savefig"):
        figure.savefig(png, format="png", bbox_inches="tight")
    elif library_of(value) == "altair" and hasattr(value, "save") and find_spec("vl_convert"):
        value.save(png, format="png")
    elif hasattr(type(value), "_repr_png_") and isinstance(own := value._repr_png_(), bytes):
        return own
    return png.getvalue() or None
