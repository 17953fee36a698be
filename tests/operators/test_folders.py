import json
from pathlib import Path

import pandas as pd
import pytest

import oryxnb
from oryxnb import EndOperator, FilterOperator, NoOpOperator, ValidatorOperator
from oryxnb.operators import JsonLinesWriter, ReadError, list_files, read_folder, read_table


@pytest.fixture(autouse=True)
def inbox(project):
    Path("inbox/.ipynb_checkpoints").mkdir(parents=True)
    Path("inbox/1.csv").write_text("January\n\nShop;Net amount\nOslo;1,50\nRome;2,25\n")
    pd.DataFrame({"NET AMOUNT": [3], "shop": ["Oslo"]}).to_excel("inbox/2.xlsx", index=False)
    for litter in "~$2.xlsx", ".DS_Store", "Thumbs.db", ".ipynb_checkpoints/1-checkpoint.csv":
        Path("inbox", litter).write_bytes(b"\0\xff")


def test_a_folder_is_one_table():
    reader = read_folder("inbox")
    assert pd.DataFrame(reader).to_dict("list") == {
        "shop": ["Oslo", "Rome", "Oslo"],
        "net_amount": [1.5, 2.25, 3],
        "source_file": ["inbox/1.csv", "inbox/1.csv", "inbox/2.xlsx"],
    }
    assert reader.notes[0].startswith("inbox/1.csv: Skipped 'January'")
    assert list_files("inbox", "**/*.csv") == ["inbox/1.csv"]


class Sales(oryxnb.FlowTask):
    source = "inbox"

    def flow(self):
        return NoOpOperator() >> EndOperator()


def test_a_task_follows_the_files_that_come_change_and_go():
    flow = oryxnb.Workflow(Sales)

    def amounts():
        flow.run()
        assert flow.complete()
        return flow.outputLoad().net_amount.tolist()

    assert amounts() == [1.5, 2.25, 3]
    Path("inbox/3.csv").write_text("shop,net amount\nRome,4\n")
    assert amounts() == [1.5, 2.25, 3, 4]
    Path("inbox/3.csv").write_text("shop,net amount\nRome,5\n")
    assert amounts() == [1.5, 2.25, 3, 5]
    Path("inbox/1.csv").unlink()
    assert amounts() == [3, 5]


@pytest.mark.parametrize("path", ["inbox", "inbox/*.csv"])
def test_what_reads_one_file_points_to_read_folder(path):
    with pytest.raises(oryxnb.OryxError, match="read_folder"):
        read_table(path)


@pytest.mark.parametrize(("folder", "message"), [("absent", "no folder 'absent'"), ("inbox", "No file in")])
def test_nothing_to_read_is_an_error(folder, message):
    with pytest.raises(ReadError, match=message):
        list(read_folder(folder, "*.tsv"))


def test_each_file_is_cached_by_itself_and_its_notes_name_it(capsys):
    class Clean(Sales):
        file = oryxnb.Parameter()

        def source(self):
            return read_table(self.file, slugs=True)

    @oryxnb.requires_each(Clean, file=lambda self: list_files("inbox"))
    @oryxnb.task
    def total(Clean):
        return Clean.net_amount.sum()

    flow = oryxnb.Workflow(total)
    flow.run()
    assert "Clean(file='inbox/1.csv'): Skipped 'January'" in capsys.readouterr().out
    Path("inbox/3.csv").write_text("shop,net amount\nRome,4\n")
    assert flow.run().ran == [Clean(file="inbox/3.csv"), total()]
    assert flow.outputLoad() == 10.75


def written(source, **options):
    flow = JsonLinesWriter("out.jsonl") >> EndOperator()
    flow.run(source, on_error="set_aside", **options)
    return list(map(json.loads, Path("out.jsonl").read_text().splitlines())), flow.failures


@pytest.mark.parametrize("chunk_size", [None, 1, 10])
def test_a_folder_gives_what_each_file_gives_alone(chunk_size):
    Path("mixed").mkdir()
    Path("mixed/a.jsonl").write_text('{"V": 3.5, "tags": ["a"], "in": {"x": 1}}\n{"V": \n{"V": "oops"}\n')
    Path("mixed/b.csv").write_text("v,w\n1.5,a\n2.5,b,extra\n3.5,c\n")
    Path("mixed/c.csv").write_text("v,w\n1.5,a\noops,b\n")
    pd.DataFrame({"V": [[1, 2]]}).to_parquet("mixed/d.parquet")
    alone = [
        record | {"source_file": path}
        for path in list_files("mixed")
        for record in written(path, chunk_size=chunk_size)[0]
    ]
    records, failures = written("mixed", chunk_size=chunk_size)
    assert records == alone and records[0]["V"] == 3.5
    assert failures[["file", "row"]].values.tolist() == [["mixed/a.jsonl", 2], ["mixed/b.csv", 3]]
    assert written(read_folder("mixed", "*.jsonl"), chunk_size=chunk_size)[0] == alone[:2]


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_failure_in_a_folder_of_json_lines_has_its_file_and_line(chunk_size):
    Path("logs").mkdir()
    Path("logs/1.jsonl").write_text('{"v": 1}\n{"v": 2}\n')
    Path("logs/2.jsonl").write_text('{"v": 3}\n\n{"v": "oops"}\n')
    flow = ValidatorOperator([{"name": "v", "type": "numeric"}]) >> EndOperator()
    flow.run("logs", on_error="set_aside", chunk_size=chunk_size)
    assert flow.failures[["file", "row"]].values.tolist() == [["logs/2.jsonl", 3]]
    with pytest.raises(ReadError, match="read_jsonl, with no option 'sep'"):
        flow.run("logs", sep=";")


@pytest.mark.parametrize("chunk_size", [None, 1, 10])
def test_a_bare_json_value_is_set_aside_only_in_a_file_of_objects(chunk_size):
    Path("a.jsonl").write_text('42\n{"v": 1}\n"oops"\n[1, 2]\n{"v": 2}\n')
    records, failures = written("a.jsonl", chunk_size=chunk_size)
    assert (records, failures.line.tolist()) == ([{"v": 1}, {"v": 2}], [1, 3, 4])
    Path("a.jsonl").write_text("1\n2\n")
    assert written("a.jsonl", chunk_size=chunk_size)[0] == [{"value": 1}, {"value": 2}]


@pytest.mark.parametrize("source", ["long", "long/a.csv"])
def test_a_row_with_an_extra_cell_offers_to_set_it_aside(source):
    Path("long").mkdir()
    Path("long/a.csv").write_text("v,w\n1,a\n2,b\n3,c,extra\n4,d\n")
    with pytest.raises(oryxnb.OryxError, match=r'no column. To go on .* on_error="set_aside"') as caught:
        (NoOpOperator() >> EndOperator()).run(source)
    assert "last_row" not in str(caught.value)
    assert [record["v"] for record in written(source)[0]] == [1, 2, 4]


def test_a_stopped_run_has_the_notes_of_a_finished_one():
    Path("a.csv").write_text("id,v\n" + "".join(f"{n},{n}.5\n" for n in range(30)) + "30,oops\n")

    def stop(record):
        if record["id"] == 5:
            raise KeyboardInterrupt
        return True

    check = ValidatorOperator([{"name": "v", "type": "numeric"}])
    finished = (check >> EndOperator()).run("a.csv", on_error="set_aside")
    flow = check >> FilterOperator(stop) >> EndOperator()
    with pytest.raises(KeyboardInterrupt):
        flow.run("a.csv", on_error="set_aside")
    assert flow.last_run.notes == finished.notes == []
