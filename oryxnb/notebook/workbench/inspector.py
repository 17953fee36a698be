"""The panel under the graph: Data, Why, Code, Log, History and Experiments for the selected task."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from oryxnb.engine.keys import HOME
from oryxnb.engine.logs import unfinished_logs
from oryxnb.fingerprint.secrets import scrub
from oryxnb.notebook.workbench import strays
from oryxnb.notebook.workbench.source import coloured, definition
from oryxnb.tasks.registry import newest
from oryxnb.tasks.waiting import Each
from oryxnb.tracking.shell import patch
from oryxnb.views.experiments import Experiments
from oryxnb.views.outputs import Output, closing_figures
from oryxnb.views.pages import macros
from oryxnb.workflow import versions
from oryxnb.workflow.experiments import experiments
from oryxnb.workflow.explain import Why

if TYPE_CHECKING:
    from oryxnb.engine.graph import Node
    from oryxnb.notebook.workbench.board import Board

TABS = ("Data", "Why", "Code", "Log", "History", "Experiments")
_MEMBERS_A_PAGE = 8
_MOST_VERSIONS = 30
_COMPARED_UNASKED = 20 << 20  # bytes: two larger versions are loaded only on a click


class Inspector:
    """`html` is the panel. `displays` are mime bundles for Jupyter itself to show under it."""

    def __init__(self, board: Board, shell: Any) -> None:
        self.board, self._shell, self.tab = board, shell, TABS[0]
        self._macros = macros("inspector")
        self._about: Any = None
        self.forget()

    def forget(self) -> None:
        self.output_name: str | None = None
        self.compared: tuple[int, int] | None = None
        self.first_member, self._experiments_of = 0, 0.0
        self._output_names: list[str] = []
        self.displays: list[dict[str, Any]] = []
        self._kept: dict[Any, Any] = {}

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        """What is dear to work out is kept while the same result stays selected."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def html(self) -> str:
        board, nodes = self.board, self.board.selected
        record = board.record(nodes[0]) if len(nodes) == 1 else None
        edits = record and board.plan.changed_code(nodes[0], record)
        about = [node.id for node in nodes[:2]], record and record.created_ns, edits
        if about != self._about:
            self._about = about
            self.forget()
        self.displays = []
        if len(nodes) != 1:
            return self._group(nodes) if nodes else ""
        try:
            body = self._body(nodes[0])
        except Exception as error:  # loading a value, and drawing it, run the user's code
            body = self._macros.unreadable(scrub(f"{type(error).__name__}: {error}"))
        state = board.states[nodes[0].index]
        return str(self._macros.task(nodes[0], state, board.can_fold(), TABS, self.tab, body))

    def _body(self, node: Node) -> Any:
        if not isinstance(node.task, Each) or self.tab == "Why":
            return getattr(self, f"_{self.tab.lower()}")(node)
        if self.tab == "Code":
            return self._macros.code(coloured(definition(newest(node.task.child_class))), {}, None)
        error = node.reason if node.status == "failed" else ""
        sources = " and ".join(source.name for source in node.fan.sources) if node.fan else ""
        return self._macros.fan_out(node.name, sources, error)

    def _group(self, nodes: list[Node]) -> str:
        board, start = self.board, self.first_member
        counts = Counter([board.status(node) for node in nodes])
        page = [
            (node, board.states[node.index]) for node in board.by_urgency(nodes)[start:][:_MEMBERS_A_PAGE]
        ]
        name = nodes[0].name if nodes[0].name == nodes[-1].name else "Tasks"
        return str(
            self._macros.group(name, counts, len(nodes), page, start, _MEMBERS_A_PAGE, board.can_fold())
        )

    def turn_members(self, step: int) -> None:
        if 0 <= self.first_member + step * _MEMBERS_A_PAGE < len(self.board.selected):
            self.first_member += step * _MEMBERS_A_PAGE

    def output(self) -> Output | None:
        node = self.board.selected[0]
        record = self.board.record(node)
        targets = self.board.plan.targets(node, record) if record and record.digest else {}
        self._output_names = [name for name, target in targets.items() if target.exists()]
        if self.output_name not in self._output_names:
            self.output_name = next(iter(self._output_names), None)
        name = self.output_name
        return self._once(("output", name), lambda: Output(targets[name])) if name else None

    def pager(self) -> Any:
        from oryxnb.notebook.workbench.paging import Pager

        output = self.output()
        return self._once(("pager", self.output_name), lambda: Pager(output)) if output else None

    def _data(self, node: Node) -> Any:
        status, record, output = self.board.status(node), self.board.record(node), self.output()
        if output is None:
            error = node.reason if node.spec.external else record and status == "failed" and record.error
            return self._macros.no_data(status, error, is_group=node.spec.format is None)
        drawn = output.html
        if drawn is None:
            self.displays = self._once(("display", self.output_name), lambda: self._own_display(output.value))
        text = output.text if drawn is None and not self.displays else ""
        pager = self.pager() if output.is_table else None
        data = self._macros.data(status, self._output_names, self.output_name, drawn, text, pager)
        return self._once("set aside", lambda: self._set_aside(node)) + data

    def _set_aside(self, node: Node) -> Markup:
        """A `FlowTask` is complete though it set records aside, so say what its output lacks."""
        task: Any = node.task
        if not hasattr(task, "failures_in"):
            return Markup()
        from oryxnb.operators.runner import counts_by_step
        from oryxnb.views.records import field_text, reason_text

        failures = task.failures_in(self.board.plan.outputs(node, lambda _: self.board.record(node)))
        places = failures.head(10).filter(["file", "line", "row"]).astype("string").fillna("")
        rows = [
            (each.operator, place, reason_text(each.reason, each.record), field_text(each.record))
            for each, place in zip(failures.itertuples(), places.to_numpy().tolist(), strict=False)
        ]
        hint = task.failures_hint(self.board.plan.location)
        counts = failures["operator"].value_counts(sort=False)
        by_step = counts_by_step(counts.items()) * (len(counts) > 1)
        return Markup(self._macros.set_aside(hint, len(failures), by_step, list(places), rows))

    def _own_display(self, value: Any) -> list[dict[str, Any]]:
        if not any(name.startswith(("_repr_", "_ipython_display_")) for name in dir(type(value))):
            return []
        shown, thread = list[dict[str, Any]](), threading.get_ident()

        def publish(original: Any, data: Any, metadata: Any = None, **options: Any) -> None:
            if threading.get_ident() == thread:
                shown.append({"data": data, "metadata": metadata or {}})
            else:
                original(data, metadata, **options)

        # Asked for its formats, a value such as a Plotly figure displays itself and gives none.
        undo = patch(self._shell.display_pub, "publish", publish)
        try:
            publish(None, *self._shell.display_formatter.format(value))
        finally:
            undo()
        return [each for each in shown if each["data"].keys() - {"text/plain"}]

    def _why(self, node: Node) -> Any:
        status = self.board.status(node)
        why = self._once(("why", self.board.plan.made, node.status), lambda: Why(self.board.plan, node))
        return self._macros.why(why, status, is_outdated=status != node.status)

    def _code(self, node: Node) -> Any:
        task, helpers, values, flow = node.task, {}, {}, None
        if node.spec.runs:
            fingerprint = self.board.plan.cache.keys.fingerprint(node)
            own = (f"{node.name}.", f"{node.name}(")
            helpers = {
                label: text for label, text in fingerprint.sources.items() if not label.startswith(own)
            }
            values = {
                label: text
                for label, text in fingerprint.shown.items()
                if not label.startswith(own) and label != HOME
            }
        if hasattr(task, "get_flow"):
            from oryxnb.views.operators import flow_html

            flow = self._once(("flow", type(task)), lambda: Markup(flow_html(task.get_flow())))
        if isinstance(query := vars(type(task)).get("query"), str) and not definition(type(task)):
            return self._macros.code(coloured(query, "sql"), {}, None)
        sources = filter(None, [definition(type(task)), *helpers.values()])
        return self._macros.code(coloured("\n\n\n".join(sources)), values, flow)

    def _log(self, node: Node) -> Any:
        record, log = self.board.record(node), unfinished_logs(self.board.plan.location).get(node.id)
        if self.board.status(node) == "running":
            return self._macros.log_so_far(log.text() if log and log.printed is not None else None)
        made = record.created_ns if record else 0
        if log and log.cancelled_ns > made:
            self.displays = strays.displays_of(node.id, log.cancelled_ns)
            text = strays.log_beside(self.displays, log.text())
            return self._macros.cancelled_log(text, log.cancelled_ns / 1e9, record)
        stored = record.notes.get("pictures", ()) if record else ()
        self.displays = strays.displays_of(node.id, made) or [
            {"data": {"image/png": png}, "metadata": {}} for png in stored
        ]
        return self._macros.log(record, strays.log_beside(self.displays, record.log) if record else "")

    def experiments(self) -> Experiments:
        plan, family = self.board.plan, self.board.family(self.board.selected[0])
        return self._once("experiments", lambda: Experiments(experiments(plan, family)))  # type: ignore[no-any-return]

    def _experiments(self, node: Node) -> Any:
        if self._experiments_of != self.board.plan.made:  # its order and its chart outlast a new plan
            earlier = self._kept.pop("experiments", None)
            self._experiments_of = self.board.plan.made
            self.experiments().arrange_as(earlier)
        return self._macros.experiments(self.experiments())

    def _history(self, node: Node) -> Any:
        plan = self.board.plan
        rows = self._once(("history", plan.made), lambda: versions.history(plan, [node]).to_dict("records"))
        diff = None
        if len(rows) > 1 and (self.compared or rows[-1]["bytes"] < _COMPARED_UNASKED):
            old, new = self.compared or (None, None)
            with closing_figures():
                diff = self._once(("diff", old, new), lambda: versions.Diff(plan, node, old, new))
        return self._macros.history(rows[::-1][:_MOST_VERSIONS], len(rows), diff)
