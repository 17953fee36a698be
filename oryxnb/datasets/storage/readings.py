"""How a file was read, as the plain data that is stored with its rows."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from oryxnb.tables import ReadOptions, Report


def plain_options(options: ReadOptions) -> dict[str, Any]:
    """Those that are set, as they are after a trip through JSON."""
    usual = vars(ReadOptions())
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in vars(options).items()
        if value != usual[name]
    }


def plain_report(report: Report) -> dict[str, Any]:
    doubts = [{**asdict(doubt), "options": list(doubt.options)} for doubt in report.doubts]
    used, warnings = plain_options(report.used), report.notes[: report.warnings]
    return {"used": used, "doubts": doubts, "sheets": list(report.sheets), "warnings": warnings}
