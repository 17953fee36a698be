"""What a refusal suggests for a parameter can be typed, and gives what was meant."""

import re

import pytest

CASES = [
    ("list[str]", "ak, us", ["ak", "us"]),
    ("list[str]", "'ak', us,", ["ak", "us"]),
    ("list[str]", "'Paris, Texas'", ["Paris, Texas"]),
    ("list[str]", "1.10", ["1.10"]),
    ("list[str]", " ", []),
    ("list[int]", "7", [7]),
    ("list[int]", "ak", [1, 2]),
    ("list", "007, 5, us", ["007", 5, "us"]),
    ("tuple[str, ...]", "ak", ("ak",)),
    ("set[str]", "ak, us", {"ak", "us"}),
    ("set[str]", " ", set()),
    ("dict", " ", {}),
    ("dict", "ak", {"name": "ak"}),
]


def refusal(kernel, line):
    return kernel.value(f"refused({line!r})")


@pytest.fixture
def kernel(kernel):
    kernel.run("""
%load_ext oryxnb
import oryxnb
from datetime import date, datetime, timedelta
def refused(line):
    try:
        get_ipython().run_line_magic("oryx", line)
    except Exception as error:
        return str(error)
""")
    return kernel


def test_a_hint_for_several_items_gives_those_that_were_typed(kernel):
    for annotation, typed, meant in CASES:
        kernel.run(f"@oryxnb.task\ndef n(x: {annotation}): return [x]")
        hint = re.search(r"such as (.*)\.$", refusal(kernel, f'load n x="{typed}"'))[1]
        kernel.run(f"got = %oryx load n x={hint}")
        assert kernel.value(f"got == [{meant!r}]"), (annotation, typed, hint)


def test_each_example_of_a_time_can_be_typed(kernel):
    for annotation in "date", "datetime", "timedelta":
        kernel.run(f"@oryxnb.task\ndef n(x: {annotation}): return x")
        for hint in re.search(r"such as (.*)\.$", refusal(kernel, "load n x=7"))[1].split(" or "):
            assert refusal(kernel, f"load n x={hint}") is None


def test_the_command_for_a_missing_choice_runs(kernel):
    kernel.run("""
class Shop(oryxnb.tasks.TaskPickle):
    city = oryxnb.ChoiceParameter(choices=["New York"])
    def run(self): self.save(self.city)
""")
    assert refusal(kernel, re.search(r"%oryx (.*), or", refusal(kernel, "run Shop"))[1]) is None
