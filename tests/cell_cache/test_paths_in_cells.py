"""A cell that only spells a path does not depend on the file."""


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
