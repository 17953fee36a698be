from pathlib import Path

import pandas as pd
import pytest

import oryxnb
from oryxnb import EndOperator, NoOpOperator
from oryxnb.operators import ReadError, list_files, read_folder, read_table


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
