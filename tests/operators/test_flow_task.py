import subprocess
from pathlib import Path

import fsspec
import pytest
from cells import script

import oryxnb
from oryxnb.errors import OryxError

OPERATORS = """
from oryxnb import BaseOperator, EndOperator, FilterOperator, FlowTask, ValidatorOperator, operator
from oryxnb.operators import CsvWriter, SqlWriter, read_csv

RATE = 2

def helper(n):
    return n * RATE

@operator
def scale(record):
    return {"n": helper(record["n"])}

def is_kept(record):
    return record["n"] > 0

class Unseen(BaseOperator):
    offset = 0

    def __init__(self, skip):
        super().__init__()
        self.skip, self.seen, self.calls = skip, set(), 0

    def execute(self, data, context):
        self.calls += 1
        self.last = data["n"]
        if data["n"] not in self.seen and data["n"] not in self.skip:
            self.seen.add(data["n"])
            return {"n": data["n"] + self.offset}, context

unseen = Unseen(skip=[6])
pipeline = scale >> FilterOperator(is_kept) >> unseen >> EndOperator()
RECORDS = [{"n": n} for n in (0, 1, 1, 2, 3)]
"""
FORMS = {
    "attribute": "class T(FlowTask):\n    flow = pipeline\n    source = RECORDS",
    "method": "class T(FlowTask):\n    def flow(self): return pipeline\n    def source(self): return RECORDS",
}


@pytest.fixture(params=FORMS)
def form(request, nb):
    nb(OPERATORS + FORMS[request.param])
    assert nb.value().n.tolist() == [2, 4]
    return FORMS[request.param]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("RATE = 2", "RATE = 3", [3, 9]),
        ("n * RATE", "n * RATE + 1", [1, 3, 5, 7]),
        ('helper(record["n"])', '-helper(-record["n"] * 5)', [10, 20, 30]),
        ('record["n"] > 0', 'record["n"] > 2', [4]),
        ("offset = 0", "offset = 1", [3, 5]),
        ("+ self.offset", "* 10", [20, 40]),
        ("skip=[6]", "skip=[2]", [4, 6]),
        (">> unseen >>", ">> unseen >> scale >>", [4, 8]),
    ],
)
def test_an_edit_to_any_operators_code_or_settings_makes_it_stale(nb, form, old, new, expected):
    nb(OPERATORS.replace(old, new) + form)
    assert nb.statuses() == {"T()": "stale"}
    assert nb.value().n.tolist() == expected
    nb(OPERATORS + form)
    assert nb.ran() == []


def test_sensors_and_state_do_not_make_it_stale_or_change_its_result(nb, form):
    nb("pipeline.run(RECORDS); pipeline.run([{'n': 7}]); pipeline.read_sensors()")
    assert nb("unseen.seen") == {2, 4, 14}
    assert nb.ran() == []
    nb("Workflow(T).reset()")
    assert nb.ran() == ["T()"]
    assert nb.value().n.tolist() == [2, 4]
    nb.restart()
    nb(OPERATORS + form)
    assert nb.ran() == []


@pytest.mark.parametrize(
    ("edit", "expected"), [("unseen.skip.append(2)", [4]), ("unseen.offset = 1", [3, 5])]
)
def test_a_setting_changed_after_a_run_makes_it_stale(nb, form, edit, expected):
    nb(f"pipeline.run(RECORDS); {edit}")
    assert nb.value().n.tolist() == expected


def test_it_is_a_node_between_others_with_parameters_and_early_cutoff(nb):
    nb(OPERATORS)
    cell = """
        @task
        def raw():
            import pandas as pd
            return pd.DataFrame(RECORDS)

        @oryxnb.requires(raw)
        class Scaled(FlowTask):
            floor = oryxnb.IntParameter(default=2)
            def flow(self):
                return scale >> FilterOperator(lambda r: r["n"] > self.floor) >> EndOperator()

        @oryxnb.requires(Scaled)
        class Again(FlowTask):
            chunk_size = 10
            flow = operator(lambda chunk: chunk * 10) >> EndOperator()

        @task
        def T(Again):
            return int(Again.n.sum())
    """
    nb(cell)
    assert (nb.value(), nb.value("T, {'floor': 5}")) == (100, 60)
    nb(cell.replace("> self.floor", ">= self.floor + 1"))
    assert nb.ran() == ["Scaled(floor=2)"]
    assert nb("Scaled().get_flow().read_sensors()")[1]["dropped"] == 3
    assert nb("oryxnb.datasets.summarize_output(Scaled().output()).to_dict()")["rows"] == 2


def test_its_files_and_schema_are_tracked_and_its_own_writing_is_not(nb):
    Path("in.csv").write_text("n\n1\n5\n")
    Path("schema.json").write_text('[{"name": "n", "type": "numeric", "max": 9}]')
    nb(OPERATORS)
    nb("""
        class T(FlowTask):
            source = "in.csv"
            on_error = "set_aside"
            flow = ValidatorOperator("schema.json") >> [
                scale >> EndOperator(),
                CsvWriter("out/copy.csv")
                >> SqlWriter("sqlite:///a.db", "t", if_exists="replace")
                >> EndOperator(keep=False),
            ]
    """)
    assert (nb.value().n.tolist(), nb.ran(), len(nb("T().failures"))) == ([2, 10], [], 0)
    Path("in.csv").write_text("n\n1\n7\n")
    assert nb.value().n.tolist() == [2, 14]
    Path("schema.json").write_text('[{"name": "n", "type": "numeric", "max": 3}]')
    with pytest.raises(OryxError, match="no current output"):
        nb("T().failures")
    assert (nb.value().n.tolist(), nb.ran()) == ([2], [])
    assert nb("T().failures").record.tolist() == [{"n": 7}]
    assert Path("out/copy.csv").read_text() == "n\n1\n"


def test_a_remote_source_is_tracked(nb, s3_bucket):
    url = f"s3://{s3_bucket}/in.csv"
    nb(OPERATORS + f"class T(FlowTask):\n    flow = scale >> EndOperator()\n    source = {url!r}")
    for n in (1, 2):
        fsspec.filesystem("s3").pipe_file(url, f"n\n{n}\n".encode())
        assert n == 1 or url in nb.reason()
        assert (nb.value().n.tolist(), nb.ran()) == ([2 * n], [])


def test_long_ids_with_gaps_come_back_whole(nb):
    nb(OPERATORS + "class T(FlowTask):\n    flow = FilterOperator(len) >> EndOperator()")
    nb("T.source = [{'a': 'x'}] * 1500 + [{'id': 2**60 + 1}]")
    assert int(nb.value().id.iloc[-1]) == 2**60 + 1


def test_a_failure_shows_the_record_and_the_users_line(nb):
    nb(OPERATORS + "class T(FlowTask):\n    flow = pipeline\n    source = [{'m': 1}]")
    with pytest.raises(OryxError, match="scale failed") as caught:
        nb.ran()
    shown = caught.value.failures[0].traceback
    assert "{'m': 1}" in shown and 'helper(record["n"])' in shown


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("source = RECORDS", "T.flow must give a flow"),
        ("flow = pipeline", "must say what to read"),
        ("source = RECORDS; flow = scale >> scale", "must end with an EndOperator"),
    ],
)
def test_mistakes_name_their_fix(nb, body, message):
    nb(OPERATORS + f"class T(FlowTask):\n    {body}")
    with pytest.raises(OryxError, match=message):
        nb.ran()


def test_it_runs_in_a_worker_without_the_state_of_earlier_runs():
    source = f"""{OPERATORS}{FORMS["method"]}
if __name__ == "__main__":
    pipeline.run(RECORDS)
    print(len(Workflow(T).run(workers=2).ran), Workflow(T).outputLoad().n.tolist())"""
    assert script(source).endswith("1 [2, 4]")
    assert script(source).endswith("0 [2, 4]")


@pytest.mark.parametrize("reading", ["len(unseen.seen)", "size(unseen)", "len(both['a'].seen)"])
def test_a_task_that_reads_an_operators_state_gets_the_present_one(nb, reading):
    nb(OPERATORS)
    nb("both = {'a': unseen}\ndef size(step): return len(step.seen)")
    nb(f"@task\ndef T(): return {reading}")
    nb("pipeline.run(RECORDS)")
    assert nb.value() == 2
    nb("pipeline.run([{'n': 7}]); Workflow(T).run(workers=2)")
    assert nb.value() == 3


SETTING_ASIDE = """
class Count(BaseOperator):
    def execute(self, data, context):
        pass

    def finalize(self, context):
        yield {"n": self.read_sensors()["records_in"]}, context

nothing = FilterOperator(lambda record: False)

class T(FlowTask):
    source, on_error = [{"m": 1}, {"m": 2}], "set_aside"
"""


@pytest.mark.parametrize(
    "steps", ["scale", "scale >> Count()", "[nothing, scale]", "scale >> CsvWriter('copy.csv')"]
)
def test_it_fails_if_every_record_is_set_aside(nb, steps):
    Path("copy.csv").write_text("earlier")
    nb(f"{OPERATORS}{SETTING_ASIDE}    flow = {steps} >> EndOperator()")
    with pytest.raises(OryxError, match=r"scale set aside every record that it got \(2\).*KeyError: 'n'"):
        nb.ran()
    assert nb.statuses() == {"T()": "failed"}
    assert Path("copy.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ("flow = scale >> EndOperator(); allow_all_set_aside = True", 0),
        ("flow = scale >> EndOperator(); source = []", 0),
        ("flow = scale >> nothing >> EndOperator(); source = [{'n': 1}, {}]", 0),
        ("flow = operator(dict) >> [scale >> EndOperator(keep=False), nothing >> EndOperator()]", 0),
        ("flow = [scale, operator(dict)] >> EndOperator()", 2),
    ],
)
def test_an_output_that_is_empty_or_short_for_another_reason_is_a_result(nb, body, rows):
    nb(f"{OPERATORS}{SETTING_ASIDE}    {body}")
    assert len(nb.value()) == rows


def test_the_default_source_works_in_workers():
    source = f"""{OPERATORS}
import os
import pandas as pd

class Raw(tasks.TaskPqPandas):
    def run(self):
        self.save(pd.DataFrame(RECORDS))

@oryxnb.requires(Raw)
class Scaled(FlowTask):
    flow = scale >> EndOperator()

@oryxnb.requires(Scaled)
class T(FlowTask):
    flow = operator(lambda record: dict(record, pid=os.getpid())) >> EndOperator()

if __name__ == "__main__":
    Workflow(T).run(workers=2)
    print(Workflow(T).outputLoad().n.tolist(), os.getpid() in Workflow(T).outputLoad().pid.values)"""
    assert script(source).endswith("[0, 2, 2, 4, 6] False")


@pytest.mark.parametrize("store", ["", ", env='prod'", ", path='elsewhere'"])
def test_the_printed_hint_gives_the_records_that_were_set_aside(nb, capsys, store):
    nb(f"{OPERATORS}{SETTING_ASIDE}    flow = scale >> EndOperator(); source = [{{'n': 1}}, {{'m': 2}}]")
    nb.ran(f"T{store}")
    hint = capsys.readouterr().out.partition("To see them: ")[2].splitlines()[0]
    assert nb(hint).record.tolist() == [{"m": 2}]
    assert nb(hint.replace("failures", "failed_records")).m.tolist() == [2]


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("scale", 'helper(record["n"])', 'helper(record["n"]) * 10', [20, 40, 60]),
        ("is_kept", 'record["n"] > 0', 'record["n"] > 2', [4]),
        ("Unseen", "+ self.offset", "* 10", [20, 40]),
    ],
)
def test_an_edited_operator_makes_it_stale_though_the_flow_is_in_a_variable(
    nb, form, name, old, new, expected
):
    operators, _, building = OPERATORS.partition("unseen = ")
    nb(operators)
    assert nb.ran() == []
    nb(operators.replace(old, new))
    assert nb.statuses() == {"T()": "stale"}
    with pytest.raises(OryxError, match=f"built before {name} changed.*Run the cell that builds it"):
        nb.ran()
    nb(operators)
    assert nb.ran() == []
    nb(operators.replace(old, new))
    nb(f"unseen = {building}{form}")
    assert nb.value().n.tolist() == expected


def test_a_worker_does_not_run_an_outdated_operator_either(nb, form):
    nb("def is_kept(record): return False")
    with pytest.raises(OryxError, match="built before is_kept changed"):
        nb.ran(options="workers=2")


def test_functions_made_in_one_loop_are_not_each_others_edits(nb):
    nb(f"""{OPERATORS}
pipeline = scale
for floor in (0, 2):
    def above(record, floor=floor):
        return record["n"] > floor
    pipeline = pipeline >> FilterOperator(above)
pipeline = pipeline >> EndOperator()
{FORMS["method"]}""")
    assert nb.value().n.tolist() == [4, 6]


def test_a_task_that_reads_a_collector_is_stale_once_that_holds_other_records(nb):
    nb("""
        from oryxnb.operators import *
        out = FrameCollector()
        flow = NoOpOperator() >> out >> EndOperator()
        @task
        def T(): return int(out.frame.n.sum())
    """)
    for n in 1, 2:
        nb(f"flow.run([{{'n': {n}}}])")
        assert nb.value() == n


@pytest.mark.parametrize("options", ["env='prod'", "path='kept'", "path='kept', env='prod'"])
def test_the_way_to_the_failures_names_the_store_as_the_workflow_did(options, capsys):
    class Strict(oryxnb.FlowTask):
        source, on_error = ({"n": 1}, {"n": 0}), "set_aside"

        def flow(self):
            return oryxnb.operator(lambda record: {"n": 1 / record["n"]}) >> oryxnb.EndOperator()

    names = {"oryxnb": oryxnb, "Strict": Strict}
    eval(f"oryxnb.Workflow(Strict, {options})", names).run()
    hint = capsys.readouterr().out.partition("To see them: ")[2].splitlines()[0]
    assert hint.endswith(f", {options}).get_task().failures")
    assert eval(hint, names).record.tolist() == [{"n": 0}]


def test_a_record_that_a_writer_and_the_output_both_refuse_counts_once(nb):
    nb("""
        from oryxnb.operators import ParquetWriter
        class T(oryxnb.FlowTask):
            source, on_error = [{"v": 1}, {"v": "x"}, {"v": 2}, {"v": "x"}, {"v": 3}], "set_aside"
            def flow(self): return ParquetWriter("side.parquet") >> oryxnb.EndOperator()
    """)
    nb.ran()
    assert nb("T().failures.operator.tolist()") == ["ParquetWriter"] * 2
    assert "2 records set aside" in nb("Workflow(T)._repr_mimebundle_()")["text/plain"]


def test_advice_for_its_file_says_where_the_options_go(nb):
    Path("t.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n8,9\n")
    nb("""
        class T(oryxnb.FlowTask):
            source, flow = "t.csv", oryxnb.NoOpOperator() >> oryxnb.EndOperator()
    """)
    with pytest.raises(OryxError, match=r"last_column=2\. In a FlowTask, give such options to read_table"):
        nb.ran()


def test_a_task_does_not_depend_on_a_folder_that_another_process_lists_meanwhile(nb):
    Path("inbox").mkdir()
    Path("inbox/a.csv").write_text("a,b\n1,2\n3,4\n")
    nb("""
        @oryxnb.operator
        def wait(record):
            while not os.path.exists("listed"): time.sleep(0.01)
            return record
        import os, time
        class T(oryxnb.FlowTask):
            file = oryxnb.Parameter(default="inbox/a.csv")
            def source(self): return self.file
            def flow(self): return wait >> oryxnb.EndOperator()
    """)
    with subprocess.Popen(
        "for _ in $(seq 30); do ls inbox >/dev/null; sleep .1; done; touch listed", shell=True
    ):
        nb.ran()
    Path("inbox/b.csv").write_text("a,b\n")
    assert "inbox" not in nb("Workflow(T).status().reason[0]")


def test_a_new_file_beside_its_output_leaves_a_flow_task_complete(nb):
    Path("out").mkdir()
    nb(OPERATORS)
    nb("""
    FOLDER = "out"
    class T(FlowTask):
        def source(self): return [{"n": 1}]
        def flow(self): return CsvWriter(f"{FOLDER}/a.csv") >> EndOperator()
    """)
    assert nb.ran() == ["T()"]
    assert [each.name for each in Path("out").iterdir()] == ["a.csv"]
    Path("out/notes.txt").touch()
    assert nb.ran() == []
