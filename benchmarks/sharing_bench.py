"""A store in a bucket: moto on loopback, with 30 ms added to each request. Each person is a new process."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from s3 import serving

LATENCY, TASKS = 0.03, 1000
PERSON = """
import json, sys, time
import pandas, s3fs, oryxnb

url, size, *steps = sys.argv[1:]
SIZE = int(size)

@oryxnb.task
def item(n):
    return n.to_bytes(2) * SIZE

oryxnb.set_dir(url)
flow = oryxnb.Workflow([item(n) for n in range({tasks})])
seconds = []
for step in steps:
    start = time.perf_counter()
    exec(step)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""
STATUS = "assert set(flow.status().status) == {'complete'}"
IN_PARTS = f"for n in range(0, {TASKS}, 10): flow.run([item(each) for each in range(n, n + 10)])"


def person(root, url, size, *steps):
    """The seconds that each step takes on a new machine. Imports are not counted."""
    folder = Path(tempfile.mkdtemp(dir=root))
    (folder / "work.py").write_text(PERSON.format(tasks=TASKS))
    command = [sys.executable, "work.py", url, str(size), *steps]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)


def main(root, bucket):
    bucket.fault = lambda method, path: time.sleep(LATENCY)
    for number, (kind, size, filling) in enumerate(
        [
            ("tiny outputs", 1, "flow.run()"),
            ("tiny outputs from 100 runs", 1, IN_PARTS),
            ("40 kB outputs", 20_000, "flow.run()"),
        ]
    ):
        url, work = f"s3://{bucket}/{number}", f"bucket, {TASKS:,} {kind}"
        report(f"{work}: compute and share", *person(root, url, size, filling))
        first, *later, run = person(root, url, size, *[STATUS] * 4, "assert not flow.run().ran")
        report(f"{work}: `status` on a new machine", first, within=2)
        report(f"{work}: `status` after that", min(later), within=0.3)
        report(f"{work}: `run` with nothing to do", run)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:  # noqa: SIM117
        with serving(patch, Path(root)) as bucket:
            main(root, bucket)
