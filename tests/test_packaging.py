"""What a user gets from an install, away from the checkout."""

import ast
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


def test_no_package_uses_anothers_private_names():
    owners, uses = {}, []
    for path in ROOT.glob("oryxnb/**/*.py"):
        package = path.relative_to(ROOT).parts[1]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            name = getattr(node, "attr", None) or getattr(node, "name", None) or getattr(node, "id", None)
            if name and name[0] == "_" and name[-1] != "_":
                if (
                    isinstance(node, ast.Attribute | ast.alias)
                    and type(getattr(node, "ctx", 0)) is not ast.Store
                ):
                    uses.append((package, name))
                else:
                    owners.setdefault(name, set()).add(package)
    foreign = {(package, name) for package, name in uses if package not in owners.get(name, [package])}
    assert foreign == set()
