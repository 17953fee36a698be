"""The words that name a total, as patterns for Arrow."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.sums import Flags

_SURE = (
    r"(sub[- ]?|grand ?)?tot(als?|ale|aal|alt|aux)|(zwischen|gesamt)summe|(ins)?gesamt|razem"
    r"|итого|всего|[合总總小][计計]|총계"
)
_TOTAL = rf"{_SURE}|summe|summa"
_MEAN = r"average|avg|mean|median|mittelwert|durchschnitt|moyenne|promedio|gemiddelde"
_AROUND = r"[[:punct:]\s\d]*"
_SUM = r"sum\b([^.\pL]|$)"  # Sum. is short for some other word
# Q1 Total, but not Dim Sum
NAME = rf"(?i)^{_AROUND}(((\S+\s+){{1,5}})?({_TOTAL})|{_SUM}|(\S+ )?({_MEAN})){_AROUND}$"
# What totals=True skips with no sum. `Summe` may be a measure, and `Population, total` is one.
SURE_NAME = rf"(?i)^{_AROUND}({_SURE}){_AROUND}$"
NUMBERED = r"(?i)^sum\W*\d"  # Sum 41
BARE_NAME = rf"(?i)^{_AROUND}({_TOTAL}){_AROUND}$"
TOTAL_WORD = rf"(?i)(^|[[:punct:]\s]+)({_TOTAL}|sum)([[:punct:]\s]+|$)"
PERHAPS_A_NAME = rf"(?i)^{_AROUND}({_TOTAL}|sum)[\s:,(]"  # Total sales, or Total Recall
# Average score, or Mean Streets; Max may be a person.
PERHAPS_A_STATISTIC = rf"(?i)\b({_MEAN}|(min|max)(imum)?|(low|high)est|count|std?\.? ?dev|std|sd)\b"
ALL = r"(?i)^\s*(world(wide)?|global|overall|all( \w+s)?)\s*$"
ONLY_A_NAME = r"(?i)\b(sub|grand)[- ]?total"  # Total alone may be a company


def match(column: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(column, pattern))
