"""A flow: named steps, the links between them, and the ways to run it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oryxnb.errors import suggest
from oryxnb.operators.base import BaseOperator, EndOperator, Linkable, check_on_error
from oryxnb.operators.errors import FlowError, brief
from oryxnb.operators.progress import showing_progress
from oryxnb.operators.records import Context
from oryxnb.operators.runner import Run, failure_frame
from oryxnb.operators.sources import Source
from oryxnb.operators.step import add_up

if TYPE_CHECKING:
    import pandas as pd


class Flow(Linkable):
    """Operators linked into a graph. Build one with `>>`, or with `add_operator` and `link_operators`."""

    def __init__(self) -> None:
        self.nodes: dict[str, BaseOperator] = {}
        self.edges: list[tuple[str, str]] = []
        self.last_run: Run | None = None
        self.on_run: list[Callable[[Run], None]] = []  # each is told when a run starts
        self._own_run: Run | None = None
        self._compared = False
        # These two keep `>>` from searching the whole of a long chain.
        self._exits: list[str] | None = None
        self._name_counts: dict[str, int] = {}

    def add_operator(self, name: str, operator: BaseOperator) -> None:
        """Add `operator` as the step `name`."""
        if not isinstance(operator, BaseOperator):
            raise _not_an_operator(operator)
        if self.nodes.setdefault(name, operator) is not operator:
            raise FlowError(f"The flow already has a step named {name!r}. Give this one another name.")
        self._exits = None

    def link_operators(self, source_operator: Any, target_operator: Any) -> None:
        """Send what one step gives to another. A step is given by its name, or by its operator."""
        edge = self._name_of(source_operator), self._name_of(target_operator)
        if edge not in self.edges:
            self.edges.append(edge)
        self._exits = None

    def merge(self, assimilatee: Flow) -> dict[str, str]:
        """Add another flow's steps and links, and return the name that each of its steps has here.

        A step that both flows have stays one step. Another step whose name is taken gets a number.
        """
        by_operator = {id(operator): name for name, operator in self.nodes.items()}
        names: dict[str, str] = {}
        for name, operator in assimilatee.nodes.items():
            named_by_link = re.fullmatch(re.escape(operator.name) + r"(_\d+)?", name)
            if self.nodes.get(name) is operator:
                names[name] = name
                by_operator.pop(id(operator), None)
            elif named_by_link and id(operator) in by_operator:
                names[name] = by_operator.pop(id(operator))
            else:
                names[name] = self._add(name, operator)
        links = [(names.get(source, source), names.get(to, to)) for source, to in assimilatee.edges]
        self.edges = list(dict.fromkeys(self.edges + links))
        self._exits = None
        return names

    def _add(self, name: str, operator: BaseOperator) -> str:
        stem = operator.name if name.startswith(f"{operator.name}_") else name
        while name in self.nodes:
            self._name_counts[stem] = count = self._name_counts.get(stem, 1) + 1
            name = f"{stem}_{count}"
        self.nodes[name] = operator
        return name

    def _name_of(self, step: Any) -> str:
        if isinstance(step, str):
            return step
        names = [name for name, operator in self.nodes.items() if operator is step]
        if len(names) != 1:
            raise FlowError(f"{step!r} stands at {len(names)} places in the flow. Give the step's name.")
        return names[0]

    def get_operator(self, name: str) -> BaseOperator:
        if name not in self.nodes:
            raise FlowError(f"The flow has no step named {name!r}.{suggest(name, self.nodes)}")
        return self.nodes[name]

    def successors(self) -> dict[str, list[str]]:
        """The steps that follow each step, in the order in which they get a record."""
        following: dict[str, list[str]] = {name: [] for name in self.nodes}
        for source, target in self.edges:
            following.setdefault(source, []).append(target)
        return following

    def get_outgoing_links(self, name: str) -> list[str]:
        return self.successors().get(name, [])

    def get_entry_points(self) -> list[str]:
        targets = {target for _, target in self.edges}
        return [name for name in self.nodes if name not in targets]

    def get_exit_points(self) -> list[str]:
        if self._exits is None:
            self._exits = [name for name, following in self.successors().items() if not following]
        return list(self._exits)

    def __enter__(self) -> Callable[..., None]:
        return self._start().push

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        assert self._own_run is not None
        self._own_run.finish(error)

    def _start(self, on_error: str = "raise", context: Context | None = None) -> Run:
        if self._own_run is not None and self._own_run.state == "running":
            raise FlowError("This flow is running already. Wait for it, or run copy.deepcopy(flow).")
        self._own_run = run = Run(self, on_error, context)
        self.announce(run)
        run.start()
        return run

    def announce(self, run: Run) -> None:
        """Make `run`, which is this flow's or a copy's, the one that its sensors and views show."""
        self.last_run = run
        for listener in list(self.on_run):
            listener(run)

    def run(
        self,
        source: Any,
        context: Context | None = None,
        *,
        chunk_size: int | None = None,
        on_error: str = "raise",
        progress: bool | Callable[[Run], None] | None = None,
    ) -> Run:
        """Send every record of `source` through the flow: an iterable, a frame, a reader or a file's path.

        chunk_size: send frames of this many rows in place of single records.
        on_error: "set_aside" goes on past failing records, in operators with no `on_error` of their own.
        progress: True, False, or a function to call with the run a few times a second.
            By default a run that takes a while shows its progress in a terminal or a notebook.
        """
        check_on_error(on_error)
        opened = Source(source, chunk_size)
        run = self._start(on_error, context)
        run.source = opened
        with showing_progress(run, progress):
            try:
                for item in opened.items:
                    run.push(item, context)
            except BaseException as error:
                run.finish(error)
                raise
            run.finish(None)
        return run

    def read_sensors(self) -> list[dict[str, Any]]:
        """Each step's counts and time in the latest run, with whatever its operator's `read_sensors` adds."""
        steps = self.last_run.steps if self.last_run else {}
        rows = []
        for name, operator in self.nodes.items():
            counted = add_up([steps[name]] if name in steps else [])
            operator = steps[name].operator if name in steps else operator
            standard = BaseOperator.read_sensors(operator)
            own = {
                key: value
                for key, value in (operator.read_sensors() or {}).items()
                if key not in standard or standard[key] != value
            }
            rows.append({"operator": name, **counted, **own})
        return rows

    @property
    def failures(self) -> pd.DataFrame:
        """The records that failed in the latest run: a row each, with operator, error, reason and record."""
        return failure_frame(self.last_run)

    def __bool__(self) -> bool:
        # Python reads `a > b > c` as `(a > b) and (b > c)`, which asks this and then drops `a`.
        if self._compared:
            raise FlowError(
                f"Python reads `a > b > c` as two comparisons, which would lose {next(iter(self.nodes))}. "
                "Write a >> b >> c. (A flow made with > can't be tested for truth either.)"
            )
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "last_run": None, "_own_run": None, "on_run": []}

    def __oryx_fingerprint__(self) -> Any:
        return list(self.nodes.items()), self.edges

    def __repr__(self) -> str:
        from oryxnb.views.operators import flow_text

        return flow_text(self)

    def _repr_html_(self) -> str:
        from oryxnb.views.operators import flow_html

        return flow_html(self)


def link(before: Any, after: Any, compared: bool) -> Flow:
    """A new flow in which every open end of `before` leads to every start of `after`."""
    flow = Flow()
    flow._compared = compared
    if isinstance(before, Flow):
        flow.nodes, flow.edges = before.nodes.copy(), before.edges.copy()
        flow._name_counts = before._name_counts.copy()
        exits = before.get_exit_points()
    else:
        _, exits = _place(flow, before)
    entries, new_exits = _place(flow, after)
    ended = [name for name in exits if isinstance(flow.nodes.get(name), EndOperator)]
    if len(ended) == len(exits):
        last = ended[0] if ended else "a flow with no open end"
        raise FlowError(f"Nothing can come after {last}. Put {', '.join(entries)} before the EndOperator.")
    flow.edges += [(source, target) for source in exits if source not in ended for target in entries]
    flow._exits = ended + new_exits
    return flow


def _place(flow: Flow, part: Any) -> tuple[list[str], list[str]]:
    """Put new steps for an operator, a flow or a list of them into `flow`. Give their starts and ends."""
    if isinstance(part, BaseOperator):
        name = flow._add(part.name, part)
        return [name], [name]
    if isinstance(part, Flow) and part.nodes:
        names = {name: flow._add(name, operator) for name, operator in part.nodes.items()}
        flow.edges += [(names.get(source, source), names.get(to, to)) for source, to in part.edges]
        return [names[n] for n in part.get_entry_points()], [names[n] for n in part.get_exit_points()]
    if isinstance(part, (list, tuple)) and part:
        placed = [_place(flow, branch) for branch in part]
        return [n for entries, _ in placed for n in entries], [n for _, exits in placed for n in exits]
    raise _not_an_operator(part)


def _not_an_operator(thing: Any) -> FlowError:
    if isinstance(thing, type) and issubclass(thing, BaseOperator):
        return FlowError(f"{thing.__name__} is a class, and a step is an instance. Write {thing.__name__}().")
    if callable(thing) and hasattr(thing, "__name__") and not isinstance(thing, type):
        return FlowError(f"{thing.__name__} is a plain function. Put @operator above it to make it a step.")
    return FlowError(
        f"{brief(thing)} can't be a step. Link an operator, a flow with steps in it, or a list of those."
    )
