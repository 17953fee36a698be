"""What `run`, `why`, `diff` and `gc` give, as HTML."""

from __future__ import annotations

from oryxnb.engine.explain import Explanation
from oryxnb.engine.results import RunResult
from oryxnb.engine.upkeep import Cleanup
from oryxnb.engine.versions import Diff
from oryxnb.views.pages import macros

_MACROS = {RunResult: "run", Explanation: "explanation", Diff: "diff", Cleanup: "cleanup"}


def html(result: object) -> str:
    name = next(name for kind, name in _MACROS.items() if isinstance(result, kind))
    results = macros("results")
    return str(results.page(getattr(results, name)(result)))
