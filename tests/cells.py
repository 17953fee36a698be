"""Notebooks without a kernel, and scripts in processes of their own."""

import ast
import itertools
import linecache
import os
import subprocess
import sys
import textwrap
import types

from oryxnb.kernel import kernel

PRELUDE = "import oryxnb\nfrom oryxnb import Workflow, task, tasks\n"
_numbers = itertools.count()


class Notebook:
    """Runs cells as IPython does: in `__main__`, a statement at a time, with their source in linecache."""

    def __init__(self, folder):
        self.folder = folder
        self.restart()

    def restart(self):
        self.forget_modules()
        sys.modules["__main__"] = module = types.ModuleType("__main__")
        self.names = vars(module)
        self.names["_ih"] = [""]
        kernel.restart()
        self(PRELUDE)

    def forget_modules(self):
        for name, module in list(sys.modules.items()):
            # A package with no __init__.py has only a path.
            if str(self.folder) in str(vars(module).get("__file__") or vars(module).get("__path__")):
                del sys.modules[name]

    def __call__(self, source):
        """Run a cell, and give the value of its last line."""
        source, name = textwrap.dedent(source), f"<cell {next(_numbers)}>"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        self.names["_ih"].append(source)
        value = None
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Expr):
                value = eval(compile(ast.Expression(statement.value), name, "eval"), self.names)
            else:
                value = exec(compile(ast.Module([statement], []), name, "exec"), self.names)
        return value

    def ran(self, target="T", options=""):
        """Run a task, and give the identities of what was computed."""
        return [repr(each) for each in self(f"Workflow({target}).run({options})").ran]

    def value(self, target="T", options=""):
        self.ran(target, options)
        return self(f"Workflow({target}).outputLoad()")

    def reason(self, target="T"):
        return self(f"Workflow({target}).plan()").roots[0].reason

    def statuses(self, target="T"):
        return {node.id: node.status for node in self(f"Workflow({target}).plan()").nodes}


def start_script(source, folder=".", name="script.py", arguments=(), python=sys.executable, **variables):
    path, text = os.path.join(folder, name), PRELUDE + textwrap.dedent(source)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    return subprocess.Popen(
        [python, name, *arguments],
        cwd=folder,
        env={**os.environ, **variables},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def script(source, folder=".", **options):
    """Run a script that must succeed, and give what it printed."""
    process = start_script(source, folder, **options)
    printed, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return printed.strip()
