"""What an attempt's record says beside its outputs: what it printed, what it saved, and what it read."""

from __future__ import annotations

import os
from typing import Any

from oryxnb.attempts.saving import Saver
from oryxnb.fingerprint.distributions import installed
from oryxnb.fingerprint.files import state_of
from oryxnb.tracking import caches, children, printing, variables
from oryxnb.tracking.recorder import Recorder, unseen
from oryxnb.tracking.reloading import local_files

Misses = list[tuple[Any, int]]  # each of the user's caches, and its count at the start


def notes_of(
    recorder: Recorder, saver: Saver, modules: frozenset[str], misses: Misses, blob: bytes | None
) -> dict[str, Any]:
    children.hear_out(recorder)
    notes: dict[str, Any] = (
        {"log": log} if recorder.printed and (log := printing.joined(recorder.printed)) else {}
    )
    if recorder.pictures:
        notes["pictures"] = recorder.pictures
    if recorder.set_aside:
        notes["set aside"] = recorder.set_aside
    for output, each in saver.staged.items():
        if each.names or each.behind:
            notes.setdefault("needs", {})[output] = sorted({*each.names, *each.behind})
        if each.holds_code:
            notes["holds code"] = True
        if each.names or each.modules:
            notes["names"] = sorted({*notes.get("names", ()), *each.names})
            notes["modules"] = sorted({*notes.get("modules", ()), *each.modules})
    given, reads = saver.instructions, recorder.reads
    for path in local_files() if given.imports_by_name else ():
        recorder.source(path)
    if recorder.variables_before:
        with unseen():
            for name in recorder.variables_before:
                reads.pop(f"variable:{name}", None)
            reads |= variables.note(saver.key, recorder.variables_before)
    if (
        recorder.has_files
        or reads
        or recorder.unchecked
        or misses
        or given.names_project
        or "modules" in notes
    ):
        with unseen():
            _finish_reads(recorder, saver, modules, blob)
            caches.share_reads(misses, reads)
            if versions := installed().versions_behind(modules.union(notes.get("modules", ()))):
                reads["libraries:"] = versions
        notes["reads"] = reads
    return notes


def _finish_reads(recorder: Recorder, saver: Saver, modules: frozenset[str], blob: bytes | None) -> None:
    given, reads, project = saver.instructions, recorder.reads, os.getcwd()
    recorder.reads_times, recorder.writes_files = given.reads_times, given.writes_files
    recorder.takes_absence = given.takes_absence
    recorder.finish(project, saver.texts)
    if any(read.startswith("remote:") for read in reads) and modules <= {"pandas"} and not given.may_connect:
        recorder.unchecked = set()  # all that it fetched is a file whose version can be asked for
    reads |= {f"unchecked:{what}": "" for what in sorted(recorder.unchecked)}
    inside = project + os.sep
    if os.fsencode(inside) in (blob or b"") or inside in "\n".join(saver.texts):
        reads["project:"] = state_of("project:")
