"""Cached pipelines beside pipefunc, joblib.Memory, Hamilton, oryxflow and luigi, and the time to import."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BRIEF, report, spell

PEERS = ["pipefunc", "joblib", "Hamilton", "oryxflow", "luigi"]
PATIENCE = 30  # seconds, after which a peer has not finished
FAR_BEHIND = 3  # seconds, after which a library is not run again
REPEATS = 7


def once(library, shape, size, phases):
    """The seconds and the answer of each phase, each in a new process, on one store."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for phase in phases:
            command = [
                sys.executable,
                str(Path(__file__).with_name("task_peers.py")),
                library,
                shape,
                str(size),
            ]
            command += ["changed"] * (phase == "one leaf changed")
            try:
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
            except subprocess.TimeoutExpired:
                return None
            if done.returncode:
                assert "oryxnb" not in library, done.stderr
                return None
            found.append(json.loads(done.stdout.splitlines()[-1]))
    return found


def measure(libraries, shape, size, phases):
    """Each library's best time and answer by phase. They take turns, so that a noisy spell hits them all."""
    runs = {library: [once(library, shape, size, phases)] for library in libraries}
    for _ in range(REPEATS - 1):
        for library, (first, *_) in runs.items():
            if first and first[0][0] < FAR_BEHIND:
                runs[library] += filter(None, [once(library, shape, size, phases)])
    return {name: each[0] and list(map(min, zip(*each, strict=True))) for name, each in runs.items()}


def compare(title, shape, size, phases, contests):
    libraries = dict.fromkeys(name for ours, peers, *_ in contests for name in [ours, *peers])
    found = measure(libraries, shape, size, phases)
    for at, phase in enumerate(phases):
        times = {library: each[at][0] for library, each in found.items() if each}
        assert len({each[at][1] for each in found.values() if each}) == 1, found
        print(
            title,
            phase,
            {name: spell(times[name]) if name in times else "did not finish" for name in found},
            file=sys.stderr,
        )
        for ours, peers, target, remark in contests:
            # With nothing to do, luigi looks for the last task's file and checks nothing else.
            unchecked = (
                ["luigi"] if phase == "nothing to do" and "luigi" in peers and "luigi" in times else []
            )
            fastest = min((peer for peer in peers if peer in times and peer not in unchecked), key=times.get)
            report(f"{title}{remark}, {phase}", times[ours], fastest, times[fastest], times=target)


def import_time(statement, before=""):
    timed = (
        f"{before}\nimport time\nstart = time.perf_counter()\n{statement}\nprint(time.perf_counter() - start)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(7))


if __name__ == "__main__":
    phases = ["cold", "nothing to do", "one leaf changed"]
    everyone = [("oryxnb", PEERS, 2, "")]
    compare("1,057 tiny tasks", "hierarchy", 32, phases, everyone)
    if BRIEF:  # the others are several times as slow at this size, and would take minutes
        compare("10,101 tiny tasks", "hierarchy", 100, phases[:2], [("oryxnb", PEERS[:2], 2, "")])
        sys.exit()
    compare("10,101 tiny tasks", "hierarchy", 100, phases, everyone)
    compare("A chain of 1,000", "chain", 999, phases[:2], everyone)
    compare("30 stacked diamonds", "diamonds", 60, phases[:2], everyone)
    by_format = [
        ("oryxnb", ["oryxflow", "luigi"], 2, " as Parquet"),
        ("oryxnb", ["pipefunc", "joblib", "Hamilton"], 1, " as Parquet, against pickles"),
        ("oryxnb pickling", ["pipefunc", "joblib", "Hamilton"], 1, " as pickles"),
    ]
    compare("2M rows through five tasks", "frames", 2_000_000, phases[:2], by_format)
    report("`import oryxnb`", import_time("import oryxnb"), within=0.05)
    shell = "from IPython import InteractiveShell\nshell = InteractiveShell.instance()"
    report("`%load_ext oryxnb`", import_time("shell.run_line_magic('load_ext', 'oryxnb')", shell), within=0.1)
