"""A cell that only spells a path does not depend on the file."""

import importlib

import pytest


def test_a_task_may_create_the_database_of_a_cells_engine(shell):
    shell.first = "%load_ext oryxnb"
    shell.run_all(
        [
            "import oryxnb, pandas as pd, sqlalchemy as sa",
            "engine = sa.create_engine('sqlite:///w.db')",
            "@oryxnb.task\ndef load(): return pd.DataFrame({'x': [1, 2]}).to_sql('t', engine)",
            "flow = oryxnb.Workflow(load); flow.run()",
        ]
    )
    assert shell.value("flow.outputLoad()") == 2


@pytest.mark.parametrize("library", ["sqlite3", "duckdb"])
def test_a_task_may_write_through_a_cells_connection(shell, library):
    shell.first = "%load_ext oryxnb"
    importlib.import_module(library).connect("w.db").execute("create table t (x int)").close()
    shell.run_all(
        [
            f"import oryxnb, {library}",
            f"con = {library}.connect('w.db')",
            "@oryxnb.task\ndef load(): con.execute('insert into t values (1)'); con.commit(); return 1",
            "flow = oryxnb.Workflow(load); flow.run()",
        ]
    )
    assert shell.value("flow.outputLoad()") == 1
