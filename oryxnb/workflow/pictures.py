"""A value as a picture, to show or to compare."""

from __future__ import annotations

import io
from importlib.util import find_spec
from typing import Any

from oryxnb.basics import library_of


def renumber_transforms(figure: Any) -> None:
    """A loaded figure knows its transforms by their old ids. A new one may take such an id, and its place."""
    roots = (getattr(figure, name, None) for name in ("dpi_scale_trans", "bbox_inches"))
    pending: list[Any] = [each for each in roots if hasattr(each, "_parents")]
    seen = set(map(id, pending))
    for node in pending:
        above = [each for link in list(node._parents.values()) if (each := link()) is not None]
        node._parents = {}
        for each in above:
            each.set_children(node)
        pending += [each for each in above if id(each) not in seen]
        seen.update(map(id, above))


def picture_of(value: Any) -> bytes | None:
    """As a PNG: a figure, axes or a seaborn grid, an image, or an Altair chart if it can be converted."""
    png = io.BytesIO()
    if isinstance(value, type) or library_of(value) == "pandas":  # a column may be called `figure`
        return None
    if hasattr(figure := getattr(value, "figure", value), "savefig"):
        renumber_transforms(figure)
        figure.savefig(png, format="png", bbox_inches="tight")
    elif library_of(value) == "altair" and hasattr(value, "save") and find_spec("vl_convert"):
        value.save(png, format="png")
    elif hasattr(type(value), "_repr_png_") and isinstance(own := value._repr_png_(), bytes):
        return own
    return png.getvalue() or None
