"""Whether an operator may be given rows again that it has dealt with."""

from __future__ import annotations

import re

from oryxnb.fingerprint.slots import Slots
from oryxnb.fingerprint.values import Digested
from oryxnb.operators.base import BaseOperator
from oryxnb.tasks.base import reach

_COMPUTING = {
    *("builtins", "collections", "dataclasses", "datetime", "decimal", "enum", "functools", "hashlib"),
    *("itertools", "json", "math", "operator", "re", "statistics", "string", "typing", "unicodedata"),
    *("warnings", "zoneinfo", "numpy", "oryxnb", "pandas", "scipy", "sklearn"),
}
# How code with only those modules can still write.
_WRITING = re.compile(
    r"(?i)write|save|dump|memmap|^(open|tofile|run|hdfstore|read_sql.*)$"
    r"|^to_(?!datetime|timedelta|numeric|period|timestamp|numpy|list|dict|frame|series|records)"
)


# How it can show that it was called once more.
_NOTICEABLE = re.compile(r"(?i)random|rng|sample|shuffle|choice|^(print|display|input|next|warn)$")


def only_computes(operator: BaseOperator, unnoticed: bool = False) -> bool:
    """It changes nothing but its own attributes. With any other library it might send the rows somewhere."""
    held = Digested(operator)
    code = reach(Slots()).from_code(held.code)
    if unnoticed and any(map(_NOTICEABLE.search, code.mentions)):
        return False
    return held.modules | code.modules <= _COMPUTING and not (
        held.opaque or code.opaque or code.changes or code.logs or any(map(_WRITING.search, code.mentions))
    )
