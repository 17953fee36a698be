"""Tasks that call a helper which remembers its answers."""

import pytest

IMPORTS = "import functools, os, pathlib, pickle, duckdb, pandas as pd\nLOW = 1\nclass Own: pass"


@pytest.mark.parametrize(
    "line",
    [
        "pd.DataFrame({'x': [2]}).query('x > @LOW')",
        "pickle.loads(pickle.dumps(Own()))",
        "os.environ['ORYX_MODE'] = 'a'",
        "duckdb.sql('create or replace table remembered as select 1')",
        "open('log.txt', 'a').close()",
        "pathlib.Path('scratch').write_text('a'); os.remove('scratch')",
        "os.system('exit 0')",
    ],
)
def test_whatever_else_the_task_does(nb, line, monkeypatch):
    monkeypatch.setenv("ORYX_MODE", "")
    nb(f"{IMPORTS}\n@functools.cache\ndef rate(): return 2")
    nb(f"@task\ndef T(n):\n    {line}\n    return n * rate()")
    try:
        assert [nb.value(f"T({n})") for n in (1, 2, 3)] == [2, 4, 6]
    finally:
        nb("duckdb.sql('drop table if exists remembered')")


def test_an_answer_lasts_as_long_as_the_global_that_its_query_names(nb, project):
    (project / "query.txt").write_text("x > @LOW")
    nb(IMPORTS)
    nb("""
        @functools.cache
        def count(): return len(pd.DataFrame({"x": range(5)}).query(open("query.txt").read()))
        @task
        def T(n): return n * count()
    """)
    assert [nb.value("T(1)"), nb.value("T(2)"), nb("count.cache_info().hits")] == [3, 6, 1]
    nb("LOW = 3")
    assert [nb.value("T(2)"), nb.value("T(1)")] == [2, 1]


def test_a_variable_that_the_helper_sets_is_set_again(nb, monkeypatch):
    monkeypatch.setenv("ORYX_MODE", "")
    nb(IMPORTS)
    nb("""
        @functools.cache
        def set_up():
            if not os.environ["ORYX_MODE"]: os.environ["ORYX_MODE"] = "on"
        @task
        def A(): set_up(); return os.environ["ORYX_MODE"]
        @task
        def B(A): set_up()
    """)
    nb("Workflow(B).run(); Workflow(A).reset()")
    assert nb.value("A") == "on"


def test_a_failure_outside_the_users_code_has_a_traceback(nb, monkeypatch):
    nb("import functools\n@functools.cache\ndef rate(): return 2\n@task\ndef T(): return rate()")
    monkeypatch.setattr("oryxnb.tracking.caches.empty_if_outdated", None)
    assert "in _look_first" in nb("Workflow(T).run(abort=False).failed")[0].traceback
