"""The functions that oryxnb replaces in a library behave as they do in plain Python."""

import subprocess
import sys

import pytest

USES = """
class Holder:
    seed, stat, fspath, system, sql = random.seed, os.stat, os.fspath, os.system, duckdb.execute
held = Holder()
held.seed(3)
found = [random.random(), random.seed.__self__ is random.random.__self__, repr(os.stat)]
found += [held.stat(".").st_ino, held.fspath("x"), held.system("exit 0"), held.sql("select 1").fetchall()]
found += [os.stat in os.supports_fd, os.readlink in os.supports_dir_fd, seed is np.random.seed]
for each in [seed, default_rng, *kept, np.random.seed, np.random.default_rng, os.stat, os.path.join]:
    found.append(pickle.loads(pickle.dumps(each)) is each is cloudpickle.loads(cloudpickle.dumps(each)))
cloudpickle.loads(cloudpickle.dumps(random.seed))(4)
found.append(random.random())
"""
IMPORTS = """
import os, pickle, random, cloudpickle, duckdb, numpy as np
from numpy.random import default_rng, seed
kept = [default_rng, seed]
"""


def printed(folder, source):
    (folder / "program.py").write_text(source)
    done = subprocess.run([sys.executable, "program.py"], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_after_the_import_and_during_a_run(project):
    uses = "def uses():" + USES.replace("\n", "\n    ") + "return found\n"
    plain = printed(project, f"{IMPORTS}{uses}print(uses())")
    with_a_task = """
import oryxnb
@oryxnb.task(ignore_globals=["uses"])
def T():
    global stat
    from os import stat
    print(uses())
print(uses())
oryxnb.runIt(T)
assert pickle.loads(pickle.dumps(stat)) is os.stat
"""
    assert printed(project, IMPORTS + uses + with_a_task) == plain * 2


@pytest.mark.parametrize("before", ["", "import numba; numba.njit(lambda: 1)()"])
def test_numba_compiles_seed_under_any_name(project, before):
    source = f"""
import random, numpy as np
from numpy.random import seed
def holding(early):
    def draw():
        early(0); seed(0); random.seed(0); np.random.seed(0)
        return np.random.rand()
    return draw
draw = holding(seed)
{before}
import oryxnb, numba
assert numba.njit(draw)() == np.random.RandomState(0).rand()
"""
    printed(project, source)


@pytest.mark.parametrize("module", ["random", "numpy.random"])
def test_a_seed_that_was_imported_first_counts(project, module):
    source = f"""
from {module} import random, seed
import oryxnb
@oryxnb.task
def T(): return random()
for number in (1, 2, 1):
    seed(number)
    print(oryxnb.runLoad(T))
"""
    first, second, third = printed(project, source).split()
    assert first == third != second
