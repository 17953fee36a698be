"""How a text that is not UTF-8 reads in common encodings. A wrong one would garble it with no error."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from pathlib import Path

# As Excel saves CSV files.
_ENCODINGS = "cp1252", "mac_roman", "cp1250", "cp1251", "gb18030", "cp950", "cp932", "cp949"
_NOT_UTF8 = re.compile(r"[A-Za-z]{0,20}[\udc80-\udcff][^\0-?]*")
_WORDS, _LETTERS = 2_000, 20  # that are tried, and that are shown of each


def samples_in_encodings(path: Path) -> tuple[int | None, dict[str, str]]:
    """The first line that is not UTF-8, and for each encoding that may fit, words that tell it apart."""
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if not line.isascii() and _NOT_UTF8.search(line):
                return number, _samples(line + file.read(1 << 20))
    return None, {}


def _samples(text: str) -> dict[str, str]:
    samples: dict[str, str] = {}
    for encoding in _ENCODINGS:
        with suppress(UnicodeError):
            codecs.getincrementaldecoder(encoding)().decode(text.encode(errors="surrogateescape"))
            samples[encoding] = ""
    distinct = 0
    for word in list(dict.fromkeys(_NOT_UTF8.findall(text)))[:_WORDS]:
        raw = word.encode(errors="surrogateescape")
        longer = {name: f"{old} {raw.decode(name, 'ignore')[:_LETTERS]}" for name, old in samples.items()}
        if len(set(longer.values())) > distinct:
            samples, distinct = longer, len(set(longer.values()))
    first: dict[str, str] = {}  # of those that read alike
    for name, sample in samples.items():
        first.setdefault(sample, name)
    return {name: repr(sample[1:]) for sample, name in first.items()}
