"""Slugs: names for columns that Python and SQL take without quotes."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Sequence

_SQL_WORDS = """all analyse analyze and anti any array as asc asof asymmetric at authorization binary both
by case cast check collate collation column columns concurrently constraint create cross default deferrable
desc describe distinct do else end except false fetch for foreign freeze from full generated glob grant
group having ilike in initially inner intersect into is isnull join lambda lateral leading left like limit
map natural not notnull null offset on only or order outer overlaps pivot pivot_longer pivot_wider placing
positional primary qualify references returning right select semi show similar some struct summarize
symmetric table tablesample then to trailing true try_cast tuple union unique unpack unpivot using variadic
verbose when where window with"""
_RESERVED = frozenset([*_SQL_WORDS.split(), *keyword.kwlist])
_SYMBOLS = str.maketrans({"%": " pct ", "#": " no ", "'": ""})
_SEPARATORS = re.compile(r"[^a-z0-9]+")


def slugify(label: str, blank: str = "column") -> str:
    """A name that Python and SQL both take without quotes."""
    if not label.isascii():
        from anyascii import anyascii

        label = anyascii(label)
    slug = _SEPARATORS.sub("_", label.translate(_SYMBOLS).lower()).strip("_") or blank
    if slug[0].isdigit():
        return f"_{slug}"
    return f"{slug}_" if slug in _RESERVED else slug


def unique_slugs(labels: Sequence[str]) -> list[str]:
    """A slug for each label. A label that is already a slug keeps it, wherever it stands."""
    slugs = [slugify(label, f"column_{position}") for position, label in enumerate(labels, 1)]
    taken = set(slugs)
    uses: Counter[str] = Counter()
    for position in sorted(range(len(slugs)), key=lambda at: slugs[at] != labels[at]):
        wanted = slugs[position]
        uses[wanted] += 1
        if uses[wanted] > 1:
            while (numbered := f"{wanted.rstrip('_')}_{uses[wanted]}") in taken:
                uses[wanted] += 1
            slugs[position] = numbered
            taken.add(numbered)
    return slugs
