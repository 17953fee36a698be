"""A minus after a number is a sign only in a column that looks like a ledger's."""

from pathlib import Path

import pytest

import oryxnb
from oryxnb import EndOperator, ValidatorOperator
from oryxnb.operators import FrameCollector


def written(tmp_path, cells) -> Path:
    path = tmp_path / "in.csv"
    path.write_text("k,x\n" + "".join(f"a,{cell}\n" for cell in cells))
    return path


@pytest.mark.parametrize("words", [[], ["1879 [1878]"]])
@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        (["1868", "1663-", "1851"], [1868, 1851]),
        (["-3", "12-", "7"], [-3, 7]),
        (["12.50", "1663.25-", "7"], [12.5, -1663.25, 7]),
        (["250", "1663-", "7"], [250, -1663, 7]),
    ],
)
def test_a_validator_sets_aside_what_is_no_sign(tmp_path, cells, kept, words):
    out = FrameCollector()
    flow = ValidatorOperator([{"name": "x", "type": "numeric"}]) >> out >> EndOperator()
    run = flow.run(written(tmp_path, cells + words), on_error="set_aside")
    assert list(out.frame["x"]) == kept
    assert run.failed == len(cells + words) - len(kept)
    assert ("end in a minus as negative" in repr(run)) == (kept[1] < 0)


def test_an_import_keeps_an_open_range_of_years(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    years = ["1868", "1663-", "1851"]
    books = oryxnb.import_dataset(written(tmp_path, years), name="books")
    assert list(books.to_pandas()["x"]) == years
