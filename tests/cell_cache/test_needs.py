"""Which cells a name needs, going by their text."""

import pytest

from oryxnb.cells import cells_needed

TIMED = "get_ipython().run_cell_magic('time', '', 'b = a + 1\\n')"


@pytest.mark.parametrize(
    ("cells", "needed"),
    [
        (["a = 1", "other = 2", "b = a + 1", "print(b)"], [0, 2]),
        (["a = 1", "a = 2", "b = a", "a = 3"], [1, 2]),
        (["b = 1", "if input():\n    b = 2"], [0, 1]),
        (["b = []", "b.append(1)", "b.head()", "b[0] = 2"], [0, 1, 3]),
        (["x = 1", "b = dict()", "score = b.fit(x).score(x)"], [0, 1, 2]),
        (["rate = 1", "def b():\n    return rate", "rate = 2"], [1, 2]),
        (["def f():\n    return rate", "rate = 1", "b = f()", "rate = 2"], [0, 1, 2, 3]),
        (["b = []", "def add():\n    b.append(1)", "n = add()"], [0, 1, 2]),
        (["import numpy as np", "np.random.seed(0)", "np.zeros(3)", "b = 1"], [0, 1, 3]),
        (["import matplotlib.pyplot as plt", "b = [1]", "plt.bar(b, b)"], [1]),
        (["a, b = {}, {}", "for d in [a, b]:\n    d['x'] = 1"], [0, 1]),
        (["b = {'m': {}}", "m = b['m']", "m['a'] = 5"], [0, 1, 2]),
        (["b = {}", "def prep(d):\n    d['x'] = 1\n    return d", "print(len(prep(b)))"], [0, 1, 2]),
        (["b = {}", "def size(d):\n    return len(d)", "print(size(b))"], [0]),
        (["import random; rng = random.Random(0)", "a = rng.random()", "b = rng.random()"], [0, 1, 2]),
        (["b = {}", "def register(f):\n    b[f] = 1", "@register\ndef one(): pass"], [0, 1, 2]),
        (["i = 5", "b = [i for i in range(3)]"], [1]),
        (["a = 1", "not python", TIMED], [0, 2]),
        (["limit = 1", "df = 2", "b = df.query('x > @limit')"], [0, 1, 2]),
    ],
)
def test_the_cells_that_a_name_needs(cells, needed):
    assert cells_needed(cells, ["b"]) == needed
