"""Run the benchmarks, or those named, one at a time, and print one table. `make bench` calls this."""

import argparse
import compileall
import os
import platform
import subprocess
import sys
import sysconfig
import time
from importlib.metadata import version
from pathlib import Path

IN_THE_MANUAL = ["cells", "tasks", "engine", "program", "operators", "datasets", "notebook", "memory"]
LIBRARIES = "cash-lib joblib luigi mabel oryxflow pandas pipefunc polars pyarrow sf-hamilton skrub"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help="such as: tasks cells")
parser.add_argument("--brief", action="store_true", help="only what docs/performance.md shows")
given, here = parser.parse_args(), Path(__file__).resolve().parent

for folder in (here.parent / "oryxnb", sysconfig.get_path("purelib")):
    compileall.compile_dir(folder, quiet=2)  # as pip does, and some other installers don't
print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
print(", ".join(f"{name} {version(name)}" for name in LIBRARIES.split()), end="\n\n")
print("| Work | oryxnb | Fastest peer | Ratio | Target |\n| --- | --- | --- | --- | --- |", flush=True)

names = given.names or (IN_THE_MANUAL if given.brief else [])
environment = os.environ | {"ORYXNB_BENCH_BRIEF": "1" * given.brief}
failed = []
for script in [here / f"{name}_bench.py" for name in names] or sorted(here.glob("*_bench.py")):
    began = time.monotonic()
    if subprocess.run([sys.executable, script], env=environment).returncode:
        failed.append(script.name)
    print(f"{script.name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
