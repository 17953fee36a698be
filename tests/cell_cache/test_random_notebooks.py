"""Random notebooks are edited, reordered and restarted, and must do what they do in plain IPython."""

# ruff: noqa: E501

import json
import os
import random
import sys
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SEEDS = range(int(os.environ.get("ORYX_SEEDS", 4)))
START = """
import random, numpy as np, pandas as pd
random.seed(0); np.random.seed(0)
class Box:
    def __init__(self, held): self.held = held
    def __repr__(self): return f"Box({self.held})"
    def fit(self, more): self.held.append(more); return self
n1, n2, l1, l2, a1, a2 = 1, 2, [1], [2], np.arange(6.), np.ones(6)
d1, d2, o1, o2 = {'k': l1}, {'k': []}, Box([]), Box(l2)
t1, t2 = pd.DataFrame({'x': [1., 2, 3]}), pd.DataFrame({'x': [4., 5]})
f1 = f2 = abs
g1 = g2 = np.random.default_rng(0)
i1 = i2 = iter(range(10**6))
"""
# A capital stands for either variable of that kind, and # for a digit.
STEADY = """
N = #|N = (N + N) % 97|N += #|L = [N, #]|L = L[-3:] + [N]|L.append(N)|L.reverse()|N = sum(L) % 97|L = L
D = {'k': L}|D['k'].append(#)|D['j'] = N|L = D['k']|O = Box(L)|O.fit(N);|L = O.held|A = A + N|A[0] = N|A = A[::-1]
N = int(A.sum()) % 97|T = T.assign(y=N)|T['z'] = T.x.sum() * N|T = T.query('x > -#')|T.iloc[0, 0] = N|N = int(T.x.sum()) % 97
def F(v, k=N): return v + k|F = lambda v: v * #|N = F(N) % 97|N = int(open('in.txt').read())|N = random.randrange(9)
"""
RESTLESS = """
A = A|A *= 2|A = np.random.rand(6)|np.random.shuffle(A)|np.random.seed(#)|random.seed(N)|A = G.random(6)|G = G
G = np.random.default_rng(N)|N = next(I)|I = iter(range(#, 10**6))|print(N, L, D)|display(T)|A|L|T.x.sum()|T = T
print(A, file=__import__('sys').stderr)|def F(v): return v + N|def F(v):\\n    L.append(1); return v|O = O
for j in range(N % 3):\\n    L.append(j)|if N % 2:\\n    L = L|extra = [L, O]|del extra|print(extra)|1 / (N % 4)
open('out.txt', 'w').write(str(N))|print(open('out.txt').read())|%time N = N + 1|D.pop('j', 0)|v = T.x.to_numpy()
"""
SHARING = """
A = A|A *= 2|A = np.random.rand(6)|np.random.shuffle(A)|A = G.random(6)|G = np.random.default_rng(N)|N = next(I) % 97
T = T|O = O|def F(v): return v + N|for j in range(N % 3):\\n    L.append(j)|D.pop('j', 0);
"""
TASK = "import oryxnb\n@oryxnb.task\ndef T(): return repr([n1, n2, l1, l2, d1, o1.held, a1, t1.to_dict(), f1(1)])"
BRANCHES = ["if k1 % 2:\n    N = #", "if k2 % 2:\n    L = [#]", "for j in range(k1 % 3):\n    N = j"]


def forms(text):
    return [form.replace("\\n", "\n") for line in text.strip().splitlines() for form in line.split("|")]


def new_cell(rng, choices, slow):
    def spelled(form):
        words = iter(form)
        for at, letter in enumerate(words):
            is_alone = not form[at + 1 : at + 2].isalpha()
            if letter in "NLDOATFGI" and is_alone:
                yield letter.lower() + rng.choice("12")
            else:
                yield str(rng.randrange(1, 5)) if letter == "#" else letter

    lines = ["".join(spelled(rng.choice(choices))) for _ in range(rng.randint(1, 3))]
    lines.insert(rng.randrange(len(lines)), "work()" if rng.random() < slow else "pass")
    return "\n".join(lines).replace("__import__('sys')", "sys")


def state(shell):
    """Every variable, which of them are one object or share memory, and where the generators stand."""
    names = {k: v for k, v in shell.names.items() if k[0] != "_" and k not in shell.shell.user_ns_hidden}
    names |= {f"{k}.held": v.held for k, v in names.items() if k in ("o1", "o2")}
    names |= {f"{k}.k": v["k"] for k, v in names.items() if k in ("d1", "d2")}
    names |= {f"extra {at}": each for at, each in enumerate(names.get("extra", ()))}
    names |= {
        "_": shell.names["_"],
        **{f"{k}.x": names[k].x.to_numpy() for k in ("t1", "t2") if "v" in names},
    }

    def spelled(value):
        if isinstance(value, np.random.Generator):
            return value.bit_generator.state
        if isinstance(value, pd.DataFrame):
            return value.to_dict()
        if callable(value) or type(value).__name__ in ("Box", "module"):
            return type(value).__name__, getattr(value, "__defaults__", None)
        return value.__reduce__()[1:] if hasattr(value, "__next__") else repr(value)

    shared = [
        (one, other)
        for (one, a), (other, b) in combinations(sorted(names.items()), 2)
        if (a is b and not isinstance(a, int | float | str))
        or (type(a) is type(b) is np.ndarray and "t" not in (one[0], other[0]) and np.shares_memory(a, b))
    ]
    written = Path("out.txt").read_text() if Path("out.txt").exists() else None
    positions = random.getstate(), repr(np.random.get_state()[2:]), np.random.get_state()[1][0]
    return {k: spelled(v) for k, v in names.items()}, shared, written, hash(positions)


def session(rng):
    """What a user does: None is a restart, a number is written to a file, and a pair runs a cell."""
    choices = forms(STEADY) + forms(RESTLESS)
    cells = [(str(at), new_cell(rng, choices, 0.7)) for at in range(7)]
    for turn in range(7):
        at = rng.randrange(len(cells))
        match turn and rng.choice(["edit", "edit", "move", "delete", "insert", "file", "again"]):
            case "edit":
                cells[at] = (cells[at][0], new_cell(rng, choices, 0.7))
            case "move":
                cells.insert(rng.randrange(len(cells)), cells.pop(at))
            case "delete":
                del cells[at]
            case "insert":
                cells.insert(at, (f"new {turn}", new_cell(rng, choices, 0.7)))
            case "file":
                yield rng.randrange(9)
        if turn and rng.random() < 0.4:
            yield from rng.choices(cells, k=3)
        else:
            yield from [None, ("start", "import sys" + START), *cells]


def play(shell, steps, folder):
    os.makedirs(folder)
    os.chdir(folder)
    Path("in.txt").write_text("3")
    for step in steps:
        if step is None:
            shell.restart()
        elif isinstance(step, int):
            Path("in.txt").write_text(str(step))
        else:
            ran = shell.run(step[1], step[0])
            outputs = [each for each in ran.outputs if "Wall time" not in str(each)]
            yield step[1], outputs, state(shell), ran.restored


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cache_changes_nothing_but_the_time(shell, project, seed):
    steps = list(session(random.Random(seed)))
    cached = list(play(shell, steps, project / "cached"))
    shell.first = ""
    for ours, plain in zip(cached, play(shell, steps, project / "plain"), strict=True):
        assert ours[1] == plain[1], ours[0]
        for mine, theirs in zip(ours[2], plain[2], strict=True):
            assert mine == theirs, ours[0]
    assert any(restored for *_, restored in cached)


@pytest.mark.parametrize(  # the seeds that are named have found faults
    "seed, branches",
    [(seed, []) for seed in sorted({*SEEDS, 13, 23})] + [(seed, BRANCHES) for seed in (30, 43, 44, 64)],
)
def test_a_task_gives_what_restart_and_run_all_would(shell, seed, branches):
    """After each edit, only a cell that reads no variable is run by hand."""
    rng = random.Random(seed)
    cells = [
        START,
        "k1 = 1",
        "k2 = 2",
        *(
            new_cell(rng, [*forms(STEADY), "N += k1", "L.append(k2)"] + ["N = k1 + k2", *branches] * 3, 0)
            for _ in range(8)
        ),
        TASK,
    ]
    Path("in.txt").write_text("3")
    shell.first = "%load_ext oryxnb"
    shell.run_all(cells)
    answers = []
    for _ in range(4):
        at = rng.choice([1, 2])
        cells[at] = f"k{at} = {rng.randrange(9)}"
        shell(cells[at], str(at))
        Path("in.txt").write_text(number := str(rng.randrange(2)))
        shell("got = %oryx load T", "last")
        answers.append((cells[:], number, shell.names["got"]))
    shell.first = ""
    for sources, number, got in answers:
        Path("in.txt").write_text(number)
        shell.run_all(sources)
        assert got == shell.value("T.function()")


@pytest.mark.parametrize("seed", sorted({*SEEDS, 6, 9, 10, 11, 13, 27}))
def test_in_a_saved_notebook_any_cell_may_be_edited_and_run(shell, seed, project, monkeypatch):
    """The answer is that of Restart & Run All, unless it comes with a warning."""
    rng = random.Random(seed)
    cells = [START, *(new_cell(rng, forms(STEADY), 0) for _ in range(8)), TASK]
    Path("in.txt").write_text("3")
    page = [{"cell_type": "code", "id": id} for id in [*map(str, range(len(cells))), "last"]]
    Path("nb.ipynb").write_text(json.dumps({"cells": page}))
    monkeypatch.setenv("JPY_SESSION_NAME", str(project / "nb.ipynb"))
    shell.first = "%load_ext oryxnb"
    shell.run_all(cells)
    answers = []
    for _ in range(5):
        at = rng.randrange(1, 9)
        cells[at] = new_cell(rng, forms(STEADY), 0)
        shell(cells[at], str(at))
        with warnings.catch_warnings(record=True, action="always") as said:
            shell("got = %oryx load T", "last")
        if not any("Restart & Run All" in str(each.message) for each in said):
            answers.append((cells[:], shell.names["got"]))
    shell.first = ""
    for sources, got in answers:
        shell.run_all(sources)
        assert got == shell.value("T.function()")


@pytest.mark.parametrize("seed", SEEDS)
def test_run_in_the_graph_mends_any_edit(shell, seed, project, monkeypatch):
    rng = random.Random(seed)
    choices = forms(STEADY) + forms(SHARING) + [each.replace("k", "n") for each in BRANCHES]
    values = "repr([n1, n2, l1, l2, d1, d2, o1, o2, a1, a2, t1.to_dict(), t2.to_dict(), f1(1), f2(1)])"
    last = f"l1.append(0); a1[0] += 1\ngot = {values}" if seed % 2 else "got = 0"
    cells = dict(enumerate([START, *(new_cell(rng, choices, 0.3) for _ in range(8)), last]))
    order, answers = list(cells), []

    def save():
        page = [{"cell_type": "code", "id": str(id), "source": cells[id]} for id in order]
        Path("nb.ipynb").write_text(json.dumps({"cells": page}))

    Path("in.txt").write_text("3")
    monkeypatch.setenv("JPY_SESSION_NAME", str(project / "nb.ipynb"))
    save()
    shell.run_all(cells.values())
    for turn in range(6):
        id = rng.choice(order[1:-1])
        match change := rng.choice(["edit", "edit", "edit", "again", "insert", "move"]):
            case "edit":
                cells[id] = new_cell(rng, choices, 0.3)
            case "insert":
                cells[id := 10 + turn] = new_cell(rng, choices, 0.3)
                order.insert(rng.randrange(1, len(order)), id)
            case "move":
                order.remove(id)
                order.insert(rng.randrange(1, len(order)), id)
        save()
        if change != "move":
            shell(cells[id], str(id))
        text = shell.press_run().widget.activity["text"]
        assert text.startswith(("Up to date", "Last set out of order"))
        sure = f"got, {values}" if text == "Up to date" else "got"
        answers.append(([cells[id] for id in order], sure, shell.value(sure)))
    shell.first = ""
    for sources, sure, got in answers:
        shell.run_all(sources)
        assert got == shell.value(sure)


@pytest.mark.parametrize("seed", SEEDS)
def test_so_it_does_where_cells_set_a_modules_state(shell, seed, monkeypatch):
    Path("conf.py").write_text("x, y = 1, 2\ndef get(): return x + y\ndef put(v):\n    global y\n    y = v")
    restart = shell.restart
    monkeypatch.setattr(shell, "restart", lambda: (sys.modules.pop("conf", None), restart()))
    monkeypatch.setitem(globals(), "START", START + "\nimport conf")
    setters = ["conf.x = k1", "conf.x += k2", "conf.put(k2)", "conf.y = 7", "if k1 % 2: conf.x = 4"]
    readers = ["N = conf.get()", "N = conf.x + k1"]
    try:
        test_a_task_gives_what_restart_and_run_all_would(shell, seed, setters + readers)
    finally:
        del sys.modules["conf"]
