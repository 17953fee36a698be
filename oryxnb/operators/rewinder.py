"""Keeping operators' state in step with the output that it shaped.

An operator that remembers the ids it has seen passes each on once. If that output is thrown away or replaced
and the memory is not, the records are in no output at all. So:

1. a run whose output is discarded leaves every operator as it found it;
2. a run that replaces an output starts the operators before that writer where the earlier run did;
3. runs into collectors alone are trials: no run into another output carries on from them;
4. appended rows stand, so an operator before a writer that appends carries on, whatever else it feeds.
"""

from __future__ import annotations

from collections.abc import Hashable

from oryxnb.operators.base import BaseOperator
from oryxnb.operators.checkpoint import Checkpoint, Saved
from oryxnb.operators.state import edited_since_run, is_running, left_by_runs
from oryxnb.operators.step import Step
from oryxnb.operators.writer import Writer

# For each output, oldest first: the attributes that runs have changed, as they were when its run began.
Starts = dict[Hashable, dict[str, Saved]]
_APPENDED = "rows that are added"
_TRIALS = "the runs into collectors since the last into a file or a table"


def _starts(operator: BaseOperator) -> Starts:
    starts: Starts = vars(operator).setdefault("_oryx_starts", {})
    return starts


def _is_a_preview(output: Hashable) -> bool:
    """A collector's frame, which is known by a bare token. What went there is in no file yet."""
    return type(output) is object


class Rewinder:
    def __init__(self, operators: list[BaseOperator], upstream_first: list[Step]) -> None:
        self._has_output = any(isinstance(operator, Writer) for operator in operators)
        # One that is in another running flow holds that run's state too.
        self._operators = [o for o in operators if not is_running(o) and (self._has_output or _starts(o))]
        self._replaced = _outputs_replaced(upstream_first)
        self.carried = {id(operator): left_by_runs(operator) for operator in self._operators}
        self._found: list[Checkpoint] = []
        self._began: list[Checkpoint] = []
        for operator in filter(_starts, self._operators):
            for name in edited_since_run(operator):  # the user's own value stands
                for start in _starts(operator).values():
                    start.pop(name, None)

    def begin(self) -> None:
        self._found = self._began = list(map(Checkpoint, self._operators))
        for operator in self._operators:
            replaced = self._replaced[id(operator)]
            starts = _starts(operator)
            earlier = starts.get(_TRIALS, {}) if replaced else {}
            if _APPENDED not in replaced:
                earlier = next((start for output, start in starts.items() if output in replaced), earlier)
            self.carried[id(operator)] -= earlier.keys()
            for saved in earlier.values():
                saved.restore()
                self._began = []
        self._began = self._began or list(map(Checkpoint, self._operators))

    def keep(self) -> None:
        """The output is published, so this run's state stands."""
        for operator, found, began in zip(self._operators, self._found, self._began, strict=True):
            starts, changes = _starts(operator), began.changes()
            since_found = changes if found is began else found.changes()
            for output, start in starts.items():
                starts[output] = since_found | start
            for output in (replaced := self._replaced[id(operator)]):
                starts[output] = dict(changes)
            if not all(map(_is_a_preview, replaced)):
                starts.pop(_TRIALS, None)
            elif replaced:
                starts.setdefault(_TRIALS, dict(since_found))
        self._found = self._began = []

    def undo_unless_kept(self) -> None:
        if self._found and not self._has_output:  # nothing is discarded: what the operators did, stands
            self.keep()
        for checkpoint in self._found:
            checkpoint.restore()
        self._found = self._began = []


def _outputs_replaced(upstream_first: list[Step]) -> dict[int, set[Hashable]]:
    """For each operator, by its id, the outputs that are replaced with what it passes on."""
    of_step: dict[Step, set[Hashable]] = {}
    of_operator: dict[int, set[Hashable]] = {}
    for step in reversed(upstream_first):
        own = step.operator.replaces() or _APPENDED if isinstance(step.operator, Writer) else None
        of_step[step] = {own, *(output for after in step.following for output in of_step[after])} - {None}
        of_operator.setdefault(id(step.operator), set()).update(of_step[step])
    return of_operator
