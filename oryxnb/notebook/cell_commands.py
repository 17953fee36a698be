"""The `%oryx` commands about ordinary cells."""

from __future__ import annotations

from oryxnb.cells.cache import DEFAULT_CAP
from oryxnb.cli.commands import Call, UsageError, argument, command
from oryxnb.notebook.cell_runner import runner_of
from oryxnb.units import to_bytes


@command(
    "on",
    argument("--max-size", metavar="SIZE", help="the most disk that cells may use; 5GB by default"),
    examples=["%oryx on", "%oryx on --max-size 20GB"],
)
def on(call: Call) -> None:
    """Cache ordinary cells from here on: a slow cell whose inputs are as before is restored, not run."""
    cache = runner_of(call.shell).cache
    try:
        cache.cap = DEFAULT_CAP if call.args.max_size is None else to_bytes(call.args.max_size)
    except ValueError as error:
        raise UsageError(str(error)) from None
    cache.is_on = True
    if call.args.max_size is not None:
        cache.store.trim(cache.cap)


@command("off", examples=["%oryx off"])
def off(call: Call) -> None:
    """Stop caching ordinary cells. What is stored stays."""
    runner_of(call.shell).cache.is_on = False
