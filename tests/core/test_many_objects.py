"""A long list of objects is digested in bulk, and any one field of any one of them still counts."""

import gc
import weakref

import numpy as np
import pytest

from oryxnb.fingerprint import atoms, values

CELLS = """
import collections, dataclasses, datetime, decimal, enum
class Size(enum.Enum): S = 1; L = 2
Point = collections.namedtuple("Point", "x y")
@dataclasses.dataclass(slots=True)
class Box:
    width: float
    def area(self): return self.width ** 2
@dataclasses.dataclass
class Order:
    number: int; tags: list; extra: dict; size: Size
    at: Point; box: Box; when: datetime.datetime; note: object
def order(n):
    when, note = datetime.datetime(2024, 1, 1), [None, "x", decimal.Decimal(n), datetime.date.min][n % 4]
    return Order(n, ["a", "b"], {"k": n}, Size.S, Point(n, 0), Box(1.0), when, note)
orders = [order(n) for n in range(5000)]
last = orders[-1]
@task
def T(): return len(orders)
"""


@pytest.mark.parametrize(
    "edit",
    [
        "last.number = float(last.number)",
        "last.tags.append(orders[-2].tags.pop())",
        "last.tags = tuple(last.tags)",
        "last.extra = {'j': last.extra['k']}",
        "last.extra['k'] = True",
        "last.size = Size.L",
        "last.at = tuple(last.at)",
        "last.box.width = 2.0",
        "del last.box.width",
        "last.when = last.when.replace(tzinfo=datetime.UTC)",
        "last.note = datetime.date.max",
        "last.note, orders[-2].note = orders[-2].note, last.note",
        "last.note = orders",
        "last.added = 1",
        "orders.reverse()",
        "Box.area = lambda self: 0",
    ],
)
def test_any_edit_counts(nb, edit):
    nb(CELLS)
    nb.ran()
    nb(edit)
    assert nb.ran() == ["T()"]


def test_a_restart_changes_nothing(nb):
    nb(CELLS)
    nb.ran()
    nb.restart()
    nb(CELLS)
    assert nb.ran() == []


def test_an_edited_class_is_let_go(nb):
    nb("@task\ndef T(): return config.floor")
    classes = []
    for floor in range(10):
        nb(f"class Config: floor = {floor}\nconfig = Config()")
        assert nb.value() == floor
        classes.append(weakref.ref(nb("Config")))
    gc.collect()
    assert [each() for each in classes[:5]] == [None] * 5


TEXTS = [f"é{n}\ud800" * (n % 50) + "\0" * (n % 3) + str(n) for n in range(60_000)]
LARGE = {
    "texts": lambda: set(TEXTS),
    "mixed": lambda: frozenset([*range(-300, 300), "a", 2.5, None, b"a", 2**80, -(2**80)]),
    "a set with a path": lambda: {*TEXTS[:300], "/project/a"},
    "a column": lambda: np.array([*TEXTS, None, 1.5], object),
    "a block": lambda: np.array(TEXTS, object).reshape(2, -1).T,
    "a column with a path": lambda: np.array([*TEXTS, "/project/a"], object),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_sets_and_columns_have_the_digests_of_a_walk(name, monkeypatch):
    value = LARGE[name]()
    quick = [values.Digested(value, "/project") for _ in range(2)]
    monkeypatch.setattr(values, "digest_set", lambda *_: None)
    monkeypatch.setattr(atoms, "_LONG_ARRAY", np.inf)
    walked = values.Digested(value, "/project")
    for each in quick:
        assert (each.digest, each.mutable, each.names_project) == (
            walked.digest,
            walked.mutable,
            walked.names_project,
        )


def test_a_column_is_spelled_once_and_any_change_in_place_counts(nb, monkeypatch):
    nb("""
        import pandas as pd
        NAMES = pd.DataFrame({"name": [f"n{n}" for n in range(20_000)]}, dtype=object)
        IDS = set(range(1000))
        @task
        def T(): return NAMES.name.iloc[7], repr(sorted(IDS)[1])
    """)
    assert nb.value() == ("n7", "1")
    with monkeypatch.context() as patch:
        patch.setattr(atoms, "_spelled", None)
        patch.setattr(atoms.Atoms, "__init__", None)
        assert nb("Workflow(T).complete()")
    for number in range(3):  # the text that is replaced is freed, and its address is free for the next
        nb(f"NAMES.iloc[7, 0] = None; NAMES.iloc[7, 0] = 'm' + str({number})")
        assert nb.value() == (f"m{number}", "1")
    nb("IDS.remove(1); IDS.add(1.0)")
    assert nb.value() == ("m2", "1.0")


def test_a_columns_items_are_let_go_with_it():
    column = np.array(TEXTS, object)
    values.digest_value(column[::2])
    key = id(column)
    assert atoms._arrays[key]
    del column
    assert key not in atoms._arrays
