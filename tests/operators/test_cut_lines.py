"""A line of a CSV file that is cut short is set aside, and costs no other row."""

from pathlib import Path

import pytest

from oryxnb import EndOperator
from oryxnb.errors import OryxError
from oryxnb.operators import FrameCollector

LINES = ["time,level,weather", *(f'2012-01-{day:02} 15:00:00,{day},"Rain,Fog"' for day in range(1, 29))]


def read(lines, end="\n", **options):
    Path("w.csv").write_text("\n".join(lines) + end)
    out = FrameCollector()
    return (out >> EndOperator()).run("w.csv", **{"on_error": "set_aside", **options}), out.frame


@pytest.mark.parametrize("size", [None, 5])
@pytest.mark.parametrize("lost", [1, 3, 6])
@pytest.mark.parametrize("at", [1, 14, 28])
def test_a_line_cut_inside_quotes(at, lost, size):
    cut = LINES[at][:-lost]
    run, frame = read([*LINES[:at], cut, *LINES[at + 1 :]], chunk_size=size)
    assert run.failures[["record", "row"]].values.tolist() == [[cut, at + 1]]
    assert frame.level.tolist() == [day for day in range(1, 29) if day != at]
    assert set(frame.weather) == {"Rain,Fog"}


def test_it_is_an_error_where_the_value_may_go_on_or_nothing_is_set_aside():
    with pytest.raises(OryxError, match="out of place"):
        read([*LINES[:9], LINES[9][:-1], 'and "more" fog"', *LINES[10:]])
    with pytest.raises(OryxError, match="out of place"):
        read([*LINES[:9], LINES[9][:-1], *LINES[10:]], on_error="raise")


def test_a_last_line_cut_in_its_first_cell():
    run, frame = read([*LINES[:-1], LINES[-1][:13]], end="")
    assert (run.records, len(frame), run.notes) == (28, 27, [])
    assert run.failures[["record", "row"]].values.tolist() == [["2012-01-28 15", 29]]


@pytest.mark.parametrize("footer", ["Source: a station", "End of report"])
def test_a_footer_is_still_skipped(footer):
    run, frame = read([*LINES, footer], end="")
    assert (run.records, run.failed, len(frame)) == (28, 0, 28)
