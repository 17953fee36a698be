"""When a stored cell runs again, and what reaches the disk."""

import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest

LIMIT = "import csv; csv.field_size_limit({})"


def worked(runs):
    return [at for at, ran in enumerate(runs) if ran.worked]


def stored():
    return list(Path(".ipynb_checkpoints/.oryx/cells").glob("*"))


def test_an_edit_reruns_what_reads_a_changed_value_and_no_more(shell):
    cells = ["a, b = 1, 2", "work(); c = a % 2", "work(); d = b", "work(); e = c"]
    assert worked(shell.run_all(cells)) == [1, 2, 3]
    assert worked(shell.run_all(["a, b = 3, 2", *cells[1:]])) == [1]
    assert worked(shell.run_all([*cells[:3], "work()\ne = c  # a comment"])) == []


@pytest.mark.parametrize(
    ("old", "new", "cell"),
    [
        ("def f(): return 1", "def f(): return 2", "x = f()"),
        ("a = [1]; b = a", "a = [1]; b = [1]", "a.append(2); x = len(b)"),
        ("open('f', 'w').write('1')", "open('f', 'w').write('22')", "x = open('f').read()"),
        ("import random; random.seed(1)", "import random; random.seed(2)", "x = random.random()"),
        ("x = 1", "x = 2", "if len(''):\n    x = 3"),
        (LIMIT.format(5), LIMIT.format(131072), "x = csv.field_size_limit()"),
    ],
)  # fmt: skip
def test_a_change_is_seen(shell, old, new, cell):
    shell.run_all([old, f"work()\n{cell}"])
    first = shell.names["x"]
    assert shell.run_all([old, f"work()\n{cell}"])[1].restored
    shell.run_all([new, f"work()\n{cell}"])
    assert shell.names["x"] != first


def test_a_written_file_must_still_be_there(shell):
    cells = ["work()\nwith open('out.txt', 'w') as f:\n    f.write('a')"]
    assert [worked(shell.run_all(cells)) for _ in range(2)] == [[0], []]
    os.remove("out.txt")
    shell.run_all(cells)
    assert Path("out.txt").read_text() == "a"


def test_directives_and_off(shell):
    cells = [
        "work()  # oryx: always",
        "# oryx: max_age=1d\nwork()\nx = !echo a",
        "%oryx off",
        "work(); y = 1",
    ]
    shell.run_all(cells)
    assert worked(shell.run_all(cells)) == [0, 3]
    assert shell.names["x"] == ["a"]
    assert worked(shell.run_all([cells[1].replace("1d", "0.001s")])) == [0]


def test_a_timed_cell_and_its_warning_come_back(shell):
    cells = ["import sys", "%%time\nwork()\nprint('careful', file=sys.stderr)\nx = [1]\nx"]
    first, second = (shell.run_all(cells)[1] for _ in range(2))
    assert second.restored and second.outputs == first.outputs and "careful" in second.text
    assert shell.value("_ is x")


def test_a_failed_cell_stores_nothing_and_a_damaged_one_runs(shell):
    for failure in ("1 / 0", "raise KeyboardInterrupt"):
        assert shell.run(f"work(); x = 1\n{failure}").error
    assert stored() == []
    shell.run_all(["work(); x = [1]"])
    stored()[0].write_bytes(b"junk")
    assert [worked(shell.run_all(["work(); x = [1]"])) for _ in range(2)] == [[0], []]


def test_an_array_is_stored_once_and_the_least_recently_used_go(shell):
    shell.first += " --max-size 2MB"
    one, same, two, three = (
        f"import numpy\nwork(); {n} = numpy.full(100_000, {v})" for n, v in zip("abcd", "1123", strict=True)
    )
    shell.run_all([one, same, two])
    assert sum(path.stat().st_size for path in stored()) < 1_700_000
    assert worked(shell.run_all([one, three])) == [1]
    assert worked(shell.run_all([one, three, two])) == [2]


@pytest.mark.parametrize("value", ["open('id').read().split()", "pydantic.SecretStr('open-' + 'sesame')"])
def test_a_private_files_words_and_a_marked_secret_are_not_written(shell, value):
    Path("id").write_text("ann open-sesame")
    Path("id").chmod(0o600)
    runs = shell.run_all(["import pydantic", f"work(); pair = {value}"])
    assert "pair holds a secret" in runs[1].notes[0]
    assert not any(
        b"open-sesame" in path.read_bytes()
        for path in Path(".ipynb_checkpoints").rglob("*")
        if path.is_file()
    )


def test_a_table_of_passwords_is_not_written(shell):
    Path("logins.csv").write_text("user,password\nme,open-sesame")
    runs = shell.run_all(["import pandas as pd", "work(); logins = pd.read_csv('logins.csv')"])
    assert "logins holds a password" in runs[1].notes[0]
    assert not any(
        b"open-sesame" in path.read_bytes()
        for path in Path(".ipynb_checkpoints").rglob("*")
        if path.is_file()
    )


@pytest.mark.parametrize(
    "source", ["os.environ['WHERE']", "input()", "dict(password='open-sesame')['password']"]
)
def test_a_secret_is_not_written(shell, monkeypatch, source):
    monkeypatch.setenv("WHERE", "open-sesame")
    monkeypatch.setattr("builtins.input", lambda: "open-sesame")
    runs = shell.run_all(
        [f"import os\ns = {source}", "work(); header = {'a': 'x ' + s}", "work(); n = len(s)"]
    )
    assert "secret" in runs[1].notes[0] and not runs[2].notes
    assert not any(
        b"open-sesame" in path.read_bytes()
        for path in Path(".ipynb_checkpoints").rglob("*")
        if path.is_file()
    )


@pytest.mark.parametrize("has_data", [False, True])
def test_the_cache_leaves_the_data_folder_as_it_is(shell, has_data):
    if has_data:
        Path("data").mkdir()
        Path("data/a.csv").touch()
    cells = ["import os", "work()\na = 1", "found = list(os.walk('data'))", "%oryx cells"]
    shell.run_all(cells)
    assert shell.run_all(cells)[1].restored
    shell.press_run()
    assert shell.value("found") == list(os.walk("data")) == [("data", [], ["a.csv"])] * has_data


def test_the_cache_goes_into_a_store_that_was_chosen(shell):
    shell.run_all(["import oryxnb\noryxnb.set_dir('cache')", "work()\na = 1"])
    assert list(Path("cache/.oryx/cells").iterdir()) and not stored()


NUMBA = """import numba, numpy as np
@numba.njit
def seed(n): np.random.seed(n)
@numba.njit
def draw(): return np.random.random()"""


def test_numbas_draws_follow_its_seed(shell):
    cells = [NUMBA, "seed(1)", "work()\na = draw()", "b = draw()"]
    for _ in range(2):
        assert "in Numba" in shell.run_all(cells)[2].notes[0]
        assert shell.value("[a, b]") == list(np.random.RandomState(1).random(2))
    shell("seed(2)", "1")
    shell.press_run()
    assert shell.value("[a, b]") == list(np.random.RandomState(2).random(2))


@pytest.mark.parametrize(
    ("draw", "seed"),
    [("pl.Series(range(9)).sample(3, {})", "seed=1"), ("pc.random(3, {})", "initializer=1")],
)
def test_a_draw_from_a_librarys_own_generator_needs_a_seed(shell, draw, seed):
    for given in ("", seed):
        cells = ["import polars as pl, pyarrow.compute as pc", f"work()\na = {draw.format(given)}"]
        shell.run_all(cells)
        assert shell.run_all(cells)[1].restored == bool(given)


def test_a_new_theme_reruns_only_the_cells_that_draw(shell):
    top = "import seaborn as sns, matplotlib.pyplot as plt\nsns.set_theme(style='{}', palette='{}')"
    cells = [
        "work()\na = 1",
        "work()\nb = plt.rcParams['axes.grid']",
        "work()\nc = sns.color_palette().as_hex()[0]",
    ]
    with matplotlib.rc_context():
        shell.run_all([top.format("white", "deep"), *cells])
        ran = shell.run_all([top.format("whitegrid", "dark"), *cells])
    assert [each.restored for each in ran[1:]] == [True, False, False]


def test_a_file_that_one_cell_writes_for_another_is_an_edge(shell):
    shell.run_all(["with open('a.txt', 'w') as f: f.write('1')", "a = open('a.txt').read()"])
    assert ">a.txt<" in shell.press_run().widget.scene["svg"]
