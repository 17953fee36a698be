"""A page that has been reloaded ignores output for a request that it did not send.

So a cell's new output goes there in a widget with no view, which writes it into the notebook.
"""

from __future__ import annotations

import json
from typing import Any

import anywidget
import traitlets
from jupyter_client.jsonutil import json_default

from oryxnb.notebook.saved import static
from oryxnb.tracking.shell import Output


class LateOutputs(anywidget.AnyWidget):
    _esm = static("late_outputs.js")

    cell = traitlets.Unicode().tag(sync=True)  # as JSON: its id, its number in the margin, and its outputs

    def write(self, id: str, number: int | None, outputs: list[Output]) -> None:
        self.cell = json.dumps([id, number, _as_saved(outputs)], default=json_default)


def _as_saved(outputs: list[Output]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    displays: dict[str, list[dict[str, Any]]] = {}
    for kind, *parts in outputs:
        if kind == "stream":
            found.append({"output_type": "stream", "name": parts[0], "text": parts[1]})
        elif kind == "traceback":
            error = {"ename": parts[0].__name__, "evalue": str(parts[1]), "traceback": parts[2]}
            found.append({"output_type": "error", **error})
        elif kind in ("display", "result"):
            shown = {"output_type": "display_data", "data": parts[0], "metadata": parts[1] or {}}
            options = parts[2] if kind == "display" else {}
            if name := (options.get("transient") or {}).get("display_id"):
                for earlier in displays.setdefault(name, []):
                    earlier.update(shown)
                displays[name].append(shown)
            found += [] if options.get("update") else [shown]
    return found
