"""Fixtures that drive the real things: a kernel, and JupyterLab in Chromium.

def test_in_a_kernel(kernel):
    assert kernel.run("print(1)").text == "1\\n"

def test_in_a_browser(lab):
    notebook = lab.open(["%load_ext oryxnb", "%oryx help"])
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("%oryx run")
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

PATIENCE = 60  # seconds
_ANSI = re.compile(r"\x1b\[[0-9;]*m")
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


def unavailable(reason):
    """Skip a test whose server or browser is missing, except in CI, where that is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def private_environment(home):
    """Keeps the developer's own Jupyter settings, kernels and IPython profile out of a test."""
    names = "JUPYTER_CONFIG_DIR JUPYTER_DATA_DIR JUPYTER_RUNTIME_DIR IPYTHONDIR JUPYTERLAB_WORKSPACES_DIR"
    folders = {name: str(home / name.lower()) for name in [*names.split(), "JUPYTERLAB_SETTINGS_DIR"]}
    return {**os.environ, **folders}


@dataclass
class Reply:
    """What one cell put out."""

    text: str = ""  # printed
    error: str = ""  # the traceback, without colours
    displays: list = field(default_factory=list)  # mime bundles, the cell's value included
    updates: list = field(default_factory=list)  # mime bundles that replaced earlier displays
    signs: list = field(default_factory=list)  # progress bars' texts, which come only if the machine is slow

    def shown(self, mime="text/plain"):
        return "\n".join(bundle[mime] for bundle in self.displays if mime in bundle)


def _is_a_sign(bundle):
    return bundle == {"text/plain": ""} or bundle.get("text/html", "").startswith('<div class="oryx-progress')


class Kernel:
    def __init__(self, folder, home):
        self.folder = folder
        self.manager, self.client = start_new_kernel(cwd=str(folder), env=private_environment(home))

    def run(self, code, fails=False):
        """Run a cell, which must raise if and only if `fails`."""
        reply = Reply()

        def hear(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                reply.text += content["text"]
            elif kind == "error":
                reply.error += _ANSI.sub("", "\n".join(content["traceback"]))
            elif _is_a_sign(content.get("data", {})):
                reply.signs.append(content["data"]["text/plain"])
            elif kind in ("display_data", "execute_result"):
                reply.displays.append(content["data"])
            elif kind == "update_display_data":
                reply.updates.append(content["data"])

        self.client.execute_interactive(code, output_hook=hear, timeout=PATIENCE, stop_on_error=False)
        assert bool(reply.error) == fails, reply.error or "The cell did not fail."
        return reply

    def value(self, expression):
        """An expression's value, by way of JSON."""
        return json.loads(self.run(f"print(__import__('json').dumps({expression}))").text)

    def complete(self, code):
        return self.client.complete(code, reply=True, timeout=PATIENCE)["content"]["matches"]

    def restart(self):
        self.manager.restart_kernel(now=True)
        self.client.wait_for_ready(timeout=PATIENCE)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(tmp_path, tmp_path_factory):
    """A new IPython kernel, working in `tmp_path`."""
    started = Kernel(tmp_path, tmp_path_factory.mktemp("jupyter"))
    yield started
    started.close()


@dataclass
class Server:
    url: str
    token: str
    root: Path
    settings: Path

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = Request(f"{self.url}api/{path}", method=method, headers=headers)
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE) as response:
            return json.loads(response.read() or "null")


@contextmanager
def serve(home):
    """JupyterLab, with Notebook 7 beside it, on a free port of the loopback address."""
    environment, token, root = private_environment(home), uuid.uuid4().hex, home / "root"
    root.mkdir()
    for plugin, settings in _SETTINGS.items():
        file = Path(environment["JUPYTERLAB_SETTINGS_DIR"], f"{plugin}.jupyterlab-settings")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    options = (
        f"--no-browser --allow-root --ip=127.0.0.1 --port=0 --IdentityProvider.token={token} "
        "--LabApp.expose_app_in_browser=True --JupyterNotebookApp.expose_app_in_browser=True "
        "--LabApp.extension_manager=readonly --LabApp.news_url=None "
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
    )
    log = home / "server.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "jupyterlab", *options.split()]
        process = subprocess.Popen(command, cwd=root, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d*/", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield Server(address[0], token, root, Path(environment["JUPYTERLAB_SETTINGS_DIR"]))
    finally:
        process.terminate()
        process.wait(PATIENCE)


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000 / 3)
    with sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
        if not (path := next(filter(None, map(shutil.which, names)), None)):
            unavailable("This test needs Chromium. To get it, run: python -m playwright install chromium")
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


class Notebook:
    """A notebook that is open in the browser. `page` is Playwright's."""

    _PANEL = "jupyterapp.shell.currentWidget"

    def __init__(self, page, path):
        self.page, self.path, self.folder = page, path, path.parent

    def command(self, name, **args):
        """Run one of JupyterLab's commands, and wait for it."""
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, args])

    def wait_until_idle(self):
        kernel = f"window.jupyterapp && {self._PANEL}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"({kernel})?.connectionStatus === 'connected'")
        # The status can stay unknown, or busy, until the kernel has answered something.
        self.page.evaluate(f"async () => {{ await ({kernel}).requestKernelInfo() }}")

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def errors(self):
        """The tracebacks in the notebook's outputs."""
        cells = self.page.evaluate(f"{self._PANEL}.model.toJSON().cells")
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        return [_ANSI.sub("", "\n".join(each["traceback"])) for each in outputs if "traceback" in each]

    def run_all(self, fails=False):
        self.command("notebook:run-all-cells")
        assert bool(self.errors()) == fails, "\n".join(self.errors())

    def run(self, index, source=None, wait=True):
        """Run a cell, after replacing its source if one is given. Returns its output."""
        script = f"""async ([index, source, wait]) => {{
            const notebook = {self._PANEL}.content;
            notebook.deselectAll();
            notebook.activeCellIndex = index;
            if (source !== null) notebook.activeCell.model.sharedModel.setSource(source);
            const running = jupyterapp.commands.execute("notebook:run-cell");
            if (wait) await running;
        }}"""
        self.page.evaluate(script, [index, source, wait])
        return self.output(index)

    def add(self, source, wait=True):
        """Run a new cell at the end. Returns its output."""
        script = f"""() => {{
            const model = {self._PANEL}.model.sharedModel;
            model.addCell({{cell_type: "code", metadata: {{trusted: true}}}});
            return model.cells.length - 1;
        }}"""
        return self.run(self.page.evaluate(script), source, wait)

    def save(self):
        self.page.evaluate(f"async () => {{ await {self._PANEL}.context.save() }}")
        return nbformat.read(self.path, as_version=4)

    def reload(self):
        self.page.reload()
        self.wait_until_idle()
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def shut_down(self):
        self.page.evaluate(f"async () => {{ await {self._PANEL}.sessionContext.shutdown() }}")

    def set_theme(self, name):
        """`Light` or `Dark`."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


class Lab:
    """One test's own folder on the server. Nothing but that server can be reached from its pages."""

    def __init__(self, server, browser):
        self.server, self.browser = server, browser
        self.folder = server.root / uuid.uuid4().hex[:8]
        self.folder.mkdir()
        self.outside_requests, self.script_errors = [], []
        self._pages = ExitStack()

    def open(self, cells, name="test.ipynb", app="lab", width=1280, height=1000, scale=1):
        """Open a list of code cells, or a copy of a notebook file. `app="notebooks"` is Notebook 7."""
        if isinstance(cells, Path):
            notebook = nbformat.read(cells, as_version=4)
        else:
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / name)
        return self.reopen(name, app, width, height, scale)

    def reopen(self, name="test.ipynb", app="lab", width=1280, height=1000, scale=1):
        """Open a notebook that is in `folder` already, in a new window."""
        page = self.browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        self._pages.callback(page.context.close)
        page.set_default_timeout(PATIENCE * 1000)
        page.route(re.compile(f"^(?!{re.escape(self.server.url)})https?:"), self._refuse)
        page.on("pageerror", lambda error: self.script_errors.append(error.stack or error.message))
        place = f"lab/workspaces/{uuid.uuid4().hex[:8]}/tree" if app == "lab" else app
        page.goto(f"{self.server.url}{place}/{self.folder.name}/{name}?token={self.server.token}")
        notebook = Notebook(page, self.folder / name)
        notebook.wait_until_idle()
        if app == "lab":
            page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")
            page.wait_for_selector("#jupyterlab-splash", state="detached")
        return notebook

    def _refuse(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

    def close(self):
        """Close the windows and stop their kernels."""
        self._pages.close()
        for theme in self.server.settings.rglob("themes.*"):
            theme.unlink()
        for session in self.server.api("sessions"):
            self.server.api(f"sessions/{session['id']}", "DELETE")


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture(scope="module")
def lab_browser():
    # Not for the session: while Playwright is open, its event loop keeps other tests from running theirs.
    with chromium() as browser:
        yield browser


@pytest.fixture
def lab(lab_browser, lab_server):
    opened = Lab(lab_server, lab_browser)
    yield opened
    opened.close()
