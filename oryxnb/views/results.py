"""What `run`, `why`, `diff` and `gc` give, as HTML."""

from __future__ import annotations

from oryxnb.views.pages import macros
from oryxnb.workflow.cleanup import Cleanup
from oryxnb.workflow.explain import Explanation
from oryxnb.workflow.results import RunResult
from oryxnb.workflow.versions import Diff

_MACROS = {RunResult: "run", Explanation: "explanation", Diff: "diff", Cleanup: "cleanup"}


def html(result: object) -> str:
    name = next(name for kind, name in _MACROS.items() if isinstance(result, kind))
    results = macros("results")
    return str(results.page(getattr(results, name)(result)))
