"""A long list of objects is digested in bulk, and any one field of any one of them still counts."""

import gc
import weakref

import pytest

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
