"""Run the benchmarks, or those named, one at a time, and print one table. `make bench` calls this."""

import compileall
import os
import platform
import subprocess
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
compileall.compile_dir(here.parent / "oryxnb", quiet=1)  # as pip does, and has done for the peers
print(
    f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores\n"
)
print("| Work | oryxnb | Fastest peer | Ratio | Target |\n| --- | --- | --- | --- | --- |", flush=True)
scripts = [here / f"{name}_bench.py" for name in sys.argv[1:]] or sorted(here.glob("*_bench.py"))
sys.exit(max(subprocess.run([sys.executable, script]).returncode for script in scripts))
