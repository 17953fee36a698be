"""Skipping totals never empties a column without a word."""

import pytest

import oryxnb

VOTES = """candidate,precinct,votes,winner
Ann,North,2412,
Ann,South,7931,
Ann,East,8817,
Ann,,19160,TRUE
Bob,North,2309,
Bob,South,1188,
Bob,East,4273,
Bob,,7770,{}
"""


@pytest.mark.parametrize("second", ["", "TRUE"])
def test_a_flag_that_only_totals_have_is_not_lost_unasked(tmp_path, monkeypatch, second):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "votes.csv").write_text(VOTES.format(second))
    with pytest.raises(Exception, match="only they have a value in 'winner'"):
        oryxnb.import_dataset(path).wait()
    notes = oryxnb.import_dataset(path, totals=True).wait().notes
    assert any("Only the skipped totals had a value in 'winner'" in note for note in notes)
