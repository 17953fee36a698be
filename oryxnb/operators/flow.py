"""A flow: named steps, the links between them, and the ways to run it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oryxnb.attempts.failures import stopping_briefly
from oryxnb.errors import suggest
from oryxnb.operators.base import BaseOperator, Linkable, check_on_error
from oryxnb.operators.errors import FlowError, brief
from oryxnb.operators.graph import Branches, Edge, FlowGraph, Joined, Part, Piece, build
from oryxnb.operators.progress import showing_progress
from oryxnb.operators.records import Context
from oryxnb.operators.runner import FlowRun, failed_records, failure_frame
from oryxnb.operators.sources import Source
from oryxnb.operators.state import Stateful
from oryxnb.operators.step import add_up
from oryxnb.operators.writer import FrameCollector

if TYPE_CHECKING:
    import pandas as pd

# Each is called when any flow starts a run.
watchers: list[Callable[[], None]] = []


class Flow(Linkable):
    """Operators linked into a graph. Build one with `>>`, or with `add_operator` and `link_operators`."""

    def __init__(self) -> None:
        self._shape: FlowGraph | Part = (
            FlowGraph()
        )  # what `>>` gives becomes a graph only when it is looked at
        self.last_run: FlowRun | None = None
        self.on_run: list[Callable[[FlowRun], None]] = []  # each is told when a run starts
        self._own_run: FlowRun | None = None
        self._compared = False

    @property
    def _graph(self) -> FlowGraph:
        if not isinstance(self._shape, FlowGraph):
            self._shape = build(self._shape)
        return self._shape

    @property
    def nodes(self) -> dict[str, BaseOperator]:
        return self._graph.nodes

    @property
    def edges(self) -> list[Edge]:
        return self._graph.edges

    def add_operator(self, name: str, operator: BaseOperator) -> None:
        """Add `operator` as the step `name`."""
        if not isinstance(operator, BaseOperator):
            raise _not_an_operator(operator)
        if self.nodes.setdefault(name, operator) is not operator:
            raise FlowError(f"The flow already has a step named {name!r}. Give this one another name.")

    def link_operators(self, source_operator: Any, target_operator: Any) -> None:
        """Send what one step gives to another. A step is given by its name, or by its operator."""
        self._graph.link(self._name_of(source_operator), self._name_of(target_operator))

    def merge(self, assimilatee: Flow) -> dict[str, str]:
        """Add another flow's steps and links, and return the name that each of its steps has here.

        A step that both flows have stays one step. Another step whose name is taken gets a number.
        """
        graph = self._graph
        names: dict[str, str] = {}
        shared = {id(operator): graph.names_of(operator)[-1:] for operator in assimilatee.nodes.values()}
        for name, operator in assimilatee.nodes.items():
            if graph.nodes.get(name) is operator:
                names[name] = name
                shared[id(operator)].clear()
            elif shared[id(operator)] and re.fullmatch(re.escape(operator.name) + r"(_\d+)?", name):
                names[name] = shared[id(operator)].pop()
            else:
                names[name] = graph.add(name, operator)
        for source, target in list(assimilatee.edges):
            graph.link(names.get(source, source), names.get(target, target))
        return names

    def _name_of(self, step: Any) -> str:
        if isinstance(step, str):
            return step
        names = self._graph.names_of(step)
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
        return self._graph.entries()

    def get_exit_points(self) -> list[str]:
        return self._graph.exits()

    def __enter__(self) -> Callable[..., None]:
        return self._start().push

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        assert self._own_run is not None
        self._own_run.finish(error)

    def _start(self, **options: Any) -> FlowRun:
        if self._own_run is not None and self._own_run.state == "running":
            raise FlowError("This flow is running already. Wait for it, or run copy.deepcopy(flow).")
        self._own_run = run = FlowRun(self, **options)
        self.announce(run)
        run.start()
        return run

    def announce(self, run: FlowRun) -> None:
        """Make `run`, which is this flow's or a copy's, the one that its sensors and views show."""
        self.last_run = run
        for listener in list(self.on_run):
            listener(run)
        for watcher in list(watchers):
            watcher()

    def run(
        self,
        source: Any,
        context: Context | None = None,
        *,
        chunk_size: int | None = None,
        on_error: str = "raise",
        allow_all_set_aside: bool = False,
        progress: bool | Callable[[FlowRun], None] | None = None,
        **options: Any,
    ) -> FlowRun:
        """Send every record of `source` through the flow: an iterable, a frame, a reader or a file's path.

        chunk_size: send frames of this many rows in place of single records.
        on_error: "set_aside" goes on past failing records, in operators with no `on_error` of their own.
        allow_all_set_aside: publish a file or table that is empty because its records were set aside.
        progress: True, False, or a function to call with the run a few times a second.
            By default a run that takes a while shows its progress in a terminal or a notebook.
        options: how to read a path, such as sep= or last_row=. They are those of `read_table`.
        """
        check_on_error(on_error)
        run = self._start(
            on_error=on_error,
            context=context,
            allow_all_set_aside=allow_all_set_aside,
            source=Source(source, chunk_size, options),
        )
        with stopping_briefly(), showing_progress(run, progress):
            try:
                run.feed(context)
            except BaseException as error:
                run.finish(error)
                raise
            run.finish(None)
        return run

    def read_sensors(self) -> list[dict[str, Any]]:
        """Each step's counts and time in the latest run, with whatever its operator's `read_sensors` adds."""
        steps = self.last_run.steps if self.last_run else {}
        added: dict[int, dict[str, Any]] = {}  # asked once of an operator that stands at many places
        rows = []
        for name, operator in self.nodes.items():
            counted = add_up([steps[name]] if name in steps else [])
            operator = steps[name].operator if name in steps else operator
            if id(operator) not in added:
                standard = BaseOperator.read_sensors(operator)
                added[id(operator)] = {
                    key: value
                    for key, value in (operator.read_sensors() or {}).items()
                    if key not in standard or standard[key] != value
                }
            rows.append({"operator": name, **counted, **added[id(operator)]})
        return rows

    @property
    def failures(self) -> pd.DataFrame:
        """The records that failed in the latest run: a row each, with operator, error, reason and record."""
        return failure_frame(self.last_run)

    @property
    def failed_records(self) -> pd.DataFrame:
        """The same records in full: a column for each field, and the operator and reason as the index."""
        return failed_records(self.failures)

    def __bool__(self) -> bool:
        # Python reads `a > b > c` as `(a > b) and (b > c)`, which asks this and then drops `a`.
        if self._compared:
            raise FlowError(
                f"Python reads `a > b > c` as two comparisons, which would lose {next(iter(self.nodes))}. "
                "Write a >> b >> c. (A flow made with > can't be tested for truth either.)"
            )
        return True

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_shape"}
        return state | {
            "nodes": self.nodes,
            "edges": self.edges,
            "last_run": None,
            "_own_run": None,
            "on_run": [],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._shape = FlowGraph()
        self.nodes.update(state.pop("nodes"))
        self.edges.extend(state.pop("edges"))
        vars(self).update(state)

    def __oryx_fingerprint__(self) -> Any:
        # What a collector holds is no part of the flow.
        steps = [
            (name, Stateful.__oryx_fingerprint__(each) if isinstance(each, FrameCollector) else each)
            for name, each in self.nodes.items()
        ]
        return steps, self.edges

    def __oryx_state__(self, attribute: str) -> str:
        """Stands for the latest run outside a task, if this attribute tells of it."""
        stamps = (vars(each).get("_oryx_stamp", [""])[0] for each in self.nodes.values())
        return "".join(stamps) if attribute in ("failures", "failed_records", "read_sensors") else ""

    def __oryx_states__(self, attributes: set[str]) -> str:
        return self.__oryx_state__("failures") if attributes & {"failures", "failed_records"} else ""

    def __repr__(self) -> str:
        from oryxnb.views.operators import flow_text

        return flow_text(self)

    def _repr_html_(self) -> str:
        from oryxnb.views.operators import flow_html

        return flow_html(self)


def link(before: Any, after: Any, compared: bool) -> Flow:
    """A new flow in which every open end of `before` leads to every start of `after`."""
    first, second = _part(before), _part(after)
    if not first.is_open:
        last = next(iter(build(first).exits()), "a flow with no open end")
        misplaced = ", ".join(build(second).entries())
        raise FlowError(f"Nothing can come after {last}. Put {misplaced} before the EndOperator.")
    flow = Flow()
    flow._shape = Joined(first, second, second.is_open)
    flow._compared = compared
    return flow


def _part(thing: Any) -> Part:
    if isinstance(thing, BaseOperator):
        return Piece.of_operator(thing)
    if isinstance(thing, Flow) and not isinstance(thing._shape, FlowGraph):
        return thing._shape
    if isinstance(thing, Flow) and thing.nodes:
        return Piece.of_graph(thing._graph)
    if isinstance(thing, (list, tuple)) and thing:
        parts = tuple(map(_part, thing))
        return Branches(parts, any(part.is_open for part in parts))
    raise _not_an_operator(thing)


def _not_an_operator(thing: Any) -> FlowError:
    if isinstance(thing, type) and issubclass(thing, BaseOperator):
        return FlowError(f"{thing.__name__} is a class, and a step is an instance. Write {thing.__name__}().")
    if callable(thing) and hasattr(thing, "__name__") and not isinstance(thing, type):
        return FlowError(f"{thing.__name__} is a plain function. Put @operator above it to make it a step.")
    return FlowError(
        f"{brief(thing)} can't be a step. Link an operator, a flow with steps in it, or a list of those."
    )
