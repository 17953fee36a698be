"""An operator flow as text and as HTML: its picture, and the counts, times and samples of its latest run."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from oryxnb.basics import encodable
from oryxnb.operators.base import EndOperator, detail_of
from oryxnb.operators.errors import FlowError
from oryxnb.operators.records import as_record
from oryxnb.operators.rules import check_rules
from oryxnb.operators.step import SAMPLES, add_up
from oryxnb.views.records import field_text, reason_text
from oryxnb.views.words import duration, one_line

if TYPE_CHECKING:
    from oryxnb.operators.flow import Flow
    from oryxnb.operators.runner import FlowRun
    from oryxnb.operators.step import Step

STEPS_SHOWN = 100
_FIELDS_SHOWN = 40
_LONGEST_LABEL = 26
_COUNTS = "{records_in:,} in, {records_out:,} out, {error_count:,} failed"


@dataclass
class StepView:
    name: str
    detail: str
    is_end: bool
    sensors: dict[str, Any]
    step: Step | None
    share: int = 0  # of the run's time, in percent
    slowest: bool = False
    is_source: bool = False
    tables: list[tuple[str, list[Any], list[list[str]]]] = field(default_factory=list)

    @property
    def is_timed(self) -> bool:
        return not self.is_end and not self.is_source

    @property
    def width(self) -> int:
        """Of its box. The counts play no part, so that the picture stands still during a run."""
        longest = min(max(len(self.name), len(self.detail)), _LONGEST_LABEL)
        return max(96 if self.is_end else 138, 20 + round(7.6 * longest))


def _run_now(flow: Flow) -> FlowRun | None:
    """All of one view is drawn from this, since the run may go on in another thread."""
    run = flow.last_run
    return run and run.snapshot()


def _step_views(flow: Flow, run: FlowRun | None) -> list[StepView]:
    steps = run.steps if run else {}
    views = []
    for name, operator in flow.nodes.items():
        step = steps.get(name)
        sensors = add_up([step] if step else [])
        views.append(StepView(name, detail_of(operator), isinstance(operator, EndOperator), sensors, step))
    working = [view for view in views if not view.is_end]
    total = sum(view.sensors["execution_seconds"] for view in working)
    if total and any(view.sensors["records_in"] for view in working):
        for view in working:
            view.share = round(100 * view.sensors["execution_seconds"] / total)
        max(working, key=lambda view: view.sensors["execution_seconds"]).slowest = len(working) > 1
    return views


def _sample_table(title: str, samples: list[Any]) -> tuple[str, list[Any], list[list[str]]]:
    records = [as_record(sample) for sample in samples]
    names = list(dict.fromkeys(name for record in records for name in record))
    more = f" (the first {_FIELDS_SHOWN} of {len(names)} fields)" * (len(names) > _FIELDS_SHOWN)
    names = names[:_FIELDS_SHOWN]
    return title + more, names, [[_cell(record, name) for name in names] for record in records]


def _cell(record: dict[Any, Any], name: Any) -> str:
    return one_line(field_text(record[name], str(name)), 160) if name in record else ""


def _tables(step: Step) -> list[tuple[str, list[Any], list[list[str]]]]:
    failed = [
        ({f"from {step.counts_in}": int(each.position)} if each.position else {})
        | {
            "why it failed": f"{each.error}: {reason_text(each.reason, each.record)}",
            **as_record(each.record),
        }
        for each in step.failures[:SAMPLES]
    ]
    groups = {"In": list(step.samples_in), "Out": list(step.samples_out), "Failed": failed}
    return [_sample_table(title, samples) for title, samples in groups.items() if samples]


def _headline(flow: Flow, run: FlowRun | None, is_live: bool = False) -> tuple[str, str]:
    """The state, and what to say of it. What is not live may be read long after the kernel has gone."""
    if run:
        if run.state == "running" and not is_live:
            return "partial", repr(run).replace("Running", "Unfinished", 1)
        return run.state, repr(run)
    try:
        check_rules(flow)
    except FlowError as error:
        return "partial", f"Not ready to run. {error}"
    return "pending", f"{len(flow.nodes):,} steps, not run yet"


def flow_html(flow: Flow, selectable: bool = False) -> str:
    """The flow's picture and sensors. If `selectable`, each step's samples are in it too, hidden."""
    from oryxnb.views.operators_layout import BOX_HEIGHT, lay_out

    run = _run_now(flow)
    every = _step_views(flow, run)
    steps, layout = every, None
    if len(every) > STEPS_SHOWN:
        notable = [view for view in every[STEPS_SHOWN:] if view.slowest or view.sensors["error_count"]]
        steps = every[:STEPS_SHOWN] + notable[:STEPS_SHOWN]
    elif every:
        layout = lay_out(tuple(view.width for view in steps), _links(flow))
    rows = steps
    if run and run.reading.failed:
        source = StepView(run.reading.name, "", False, run.source_sensors(), run.reading, is_source=True)
        rows = [source, *steps]
    for view in rows:
        view.tables = _tables(view.step) if selectable and view.step else []
    state, headline = _headline(flow, run, is_live=selectable)
    html: str = _template().render(
        steps=steps,
        rows=rows,
        left_out=len(every) - len(steps),
        layout=layout,
        box_height=BOX_HEIGHT,
        run=run,
        state=state,
        headline=headline,
        selectable=selectable,
    )
    return encodable(html)


def _links(flow: Flow) -> tuple[tuple[int, int], ...]:
    places = {name: at for at, name in enumerate(flow.nodes)}
    return tuple((places[a], places[b]) for a, b in flow.edges if a in places and b in places)


def flow_file(flow: Flow, suffix: str) -> str:
    """The text of an .html, .svg, .dot or .mmd file."""
    from oryxnb.views import layout, sources

    if suffix == ".html":
        return f'<!doctype html><meta charset="utf-8"><title>Flow</title>{flow_html(flow)}'
    labels, run = [], _run_now(flow)
    for view in _step_views(flow, run):
        is_done = view.step and run and run.state == "complete"
        status = "failed" if view.sensors["error_count"] else "complete" if is_done else "pending"
        lines = [view.name, view.detail, _COUNTS.format_map(view.sensors) if view.step else ""]
        labels.append((status, [one_line(line, 60) for line in lines if line]))
    text = (sources.mermaid_of if suffix == ".mmd" else sources.dot_of)(labels, _links(flow))
    return layout.render_svg(text) if suffix == ".svg" else text


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    def label(text: str, most: int = _LONGEST_LABEL) -> str:
        return one_line(text, most)

    loader = PackageLoader("oryxnb.views", "operators_templates")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"duration": duration, "cut": label, "number": "{:,}".format}
    return environment.get_template("flow.html")


def flow_text(flow: Flow) -> str:
    """A line for each step: what it leads to, and its counts once the flow has run."""
    run = _run_now(flow)
    views, successors = _step_views(flow, run), flow.successors()
    links = [
        " >> ".join(filter(None, [view.name, ", ".join(successors[view.name])]))
        for view in views[:STEPS_SHOWN]
    ]
    width = max(map(len, links), default=0)
    lines = [f"Flow. {_headline(flow, run)[1]}"]
    for view, link in zip(views, links, strict=False):
        counts = _COUNTS.format_map(view.sensors)
        time = duration(view.sensors["execution_seconds"]) + " (slowest)" * view.slowest
        lines.append(f"  {link:<{width}}  {counts}, {time}" if run else f"  {link}")
    if len(views) > len(links):
        lines.append(f"  and {len(views) - len(links):,} more steps")
    return "\n".join(lines)
