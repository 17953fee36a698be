"""The comments that tell the cache about one cell: `# oryx: always` and `# oryx: max_age=1d`."""

from __future__ import annotations

import re
from typing import NamedTuple

from oryxnb.cells.doubt import Doubt
from oryxnb.units import to_seconds


class Directives(NamedTuple):
    always: bool = False
    max_age: float | None = None


def directives_in(source: str) -> Directives:
    found = Directives()
    for word in re.findall(r"[^\s,]+", " ".join(re.findall(r"(?m)(?:^|\s)#\s*oryx:(.*)$", source))):
        name, _, value = word.partition("=")
        if word == "always":
            found = found._replace(always=True)
        elif name == "max_age":
            try:
                found = found._replace(max_age=to_seconds(value.strip("'\"")))
            except ValueError as error:
                raise Doubt(str(error).rstrip(".")) from None
        else:
            raise Doubt(f"`# oryx: {word}` means nothing. Write `# oryx: always` or `# oryx: max_age=1d`")
    return found
