"""A kernel that is edited all day keeps nothing large from earlier edits."""

import ast
import gc
import sqlite3

import pandas as pd
import pytest

from oryxnb.engine.plan import Plan

KINDS = (Plan, sqlite3.Connection, pd.DataFrame, ast.FunctionDef)


def alive():
    gc.collect()
    objects = gc.get_objects()
    return {kind.__name__: sum(type(each) is kind for each in objects) for kind in KINDS}


def edit(shell, numbers, command):
    for number in numbers:
        shell(f"table = pd.DataFrame({{'a': [{number}]}})", "table")
        shell(f"@oryxnb.task\ndef total(): return int(table.a.sum()) + {number}", "total")
        shell(command, "run")


@pytest.mark.parametrize("command", ["%oryx run total", "oryxnb.WorkflowMulti(total, [{}]).run()"])
def test_edits_leave_no_plans_databases_old_globals_or_trees(shell, command):
    shell("import oryxnb, pandas as pd", "imports")
    edit(shell, range(70), command)
    before = alive()
    edit(shell, range(70, 110), command)
    assert {kind: count for kind, count in alive().items() if count > before[kind] + 5} == {}
    assert shell.value("Out[min(Out)].load(), Out[max(Out)].load()") == (0, 218)
