"""What a user gets from an install, away from the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

from cells import script

ROOT = Path(__file__).parent.parent


def test_importing_loads_neither_pandas_nor_ipython():
    heavy = "{'pandas', 'numpy', 'pyarrow', 'IPython', 'duckdb'}"
    source = f"import sys\n@task\ndef T(): return 1\nprint(oryxnb.runLoad(T), {heavy} & set(sys.modules))"
    assert script(source) == "1 set()"


def test_a_wheel_built_from_the_sdist_is_whole_and_draws_a_graph(project):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", project, ROOT], check=True)
    with zipfile.ZipFile(next(project.glob("*.whl"))) as wheel:
        wheel.extractall("site-packages")
        names = set(wheel.namelist())
    files = [path for path in ROOT.glob("oryxnb/**/*") if path.is_file() and path.suffix != ".pyc"]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= names
    assert any("jupyter_server_config.d" in name for name in names)
    source = """
        @task
        def answer(): return 42
        flow = Workflow(answer)
        flow.run()
        flow.export("graph.svg")
        print("site-packages" in oryxnb.__file__, 'data-status="complete"' in open("graph.svg").read())
    """
    assert script(source, PYTHONPATH=str(project / "site-packages"), PATH="") == "True True"


def test_a_missing_extra_names_its_install_command():
    source = """
        import sys
        sys.modules["fsspec"] = None
        try: oryxnb.set_dir("memory://store")
        except oryxnb.OryxError as error: print(error)
    """
    assert script(source).endswith('pip install ".[cloud]"')
