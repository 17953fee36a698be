"""The routes, on a real Jupyter Server that finds the extension through the shipped config file."""

import gzip
import http.client
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
import requests
from lab import PATIENCE, private_environment

import oryxnb
from oryxnb.datasets.storage.catalog import Catalog, Entry
from oryxnb.notebook.server.warmup import WarmUp

SALES = "Region,Amount,Day\nnorth,1.5,2024-01-05\nsouth,inf,2024-02-06\n,,2024-03-07\n"
LIMIT = 1_000_000
CONFIG = f"""
from jupyter_server.auth import Authorizer

class ReadOnlyOnRequest(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return action in handler.request.headers.get("X-May", "read write") and resource == "contents"

c.ServerApp.authorizer_class = ReadOnlyOnRequest
c.ServerApp.tornado_settings = {{"oryxnb_upload_limit": {LIMIT}}}
c.ServerApp.base_url = "/user/me/"
c.IdentityProvider.token = "secret"
"""


class Client:
    def __init__(self, url, root):
        self.url, self.root = url + "oryx/datasets", root
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["Authorization"] = "token secret"

    def __call__(self, method, path="", status=200, **options):
        response = self.session.request(method, self.url + path, timeout=PATIENCE, **options)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def upload(self, **options):
        """Post a file, and return the dataset's description once it is no longer pending."""
        id, deadline = self("POST", status=202, **options)["id"], time.monotonic() + PATIENCE
        while (info := self("GET", f"/{id}"))["state"] == "pending":
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return info

    def wait_until_tidy(self):
        deadline = time.monotonic() + PATIENCE
        while list(self.root.glob("data/.oryx/datasets/work/*")):
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    home, root = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("root")
    (home / "config.py").write_text(CONFIG)
    shipped = Path(__file__).parents[2] / "jupyter-config"
    environment = {**private_environment(home), "JUPYTER_CONFIG_PATH": str(shipped)}
    options = [
        f"--config={home / 'config.py'}",
        f"--FileContentsManager.root_dir={root}",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    with (log := home / "log").open("w") as output:
        command = [sys.executable, "-m", "jupyter_server", "--no-browser", "--allow-root", *options]
        server = subprocess.Popen(command, cwd=home, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d*/user/me/", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        while True:  # it names its address a moment before it listens
            with suppress(requests.ConnectionError):
                requests.get(f"{address[0]}api")
                break
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield Client(address[0], root)
    finally:
        server.terminate()
        server.wait(PATIENCE)
    assert "Uncaught exception" not in log.read_text(), log.read_text()


def test_the_life_of_an_upload(api):
    info = api.upload(data=SALES, params={"name": "sales"})
    assert (info["state"], info["rows"], list(info["schema"])) == ("ready", 3, ["region", "amount", "day"])
    assert info["id"] in [each["id"] for each in api("GET")["datasets"]]
    summary = api("GET", "/sales/summary")
    assert summary["columns"]["region"]["summary"] == {"north": 1, "south": 1}
    assert [summary["columns"]["amount"]["summary"][name] for name in ("max", "std")] == ["Infinity", None]
    groups = api("GET", "/sales/summary?group=region")["groups"]
    assert [(group["value"], group["rows"]) for group in groups] == [("north", 1), ("south", 1), (None, 1)]
    page = api("GET", "/sales/rows?offset=2&limit=5")
    assert (page["total"], page["rows"]) == (3, [{"region": None, "amount": None, "day": "2024-03-07"}])
    assert api("GET", "/sales/rows?offset=99")["rows"] == []
    api("DELETE", f"/{info['id']}", 204)
    assert "no dataset 'sales'" in api("GET", "/sales", 404)["message"]


def test_an_error_page_replaces_a_dataset_only_when_asked(api):
    api.upload(data=SALES, params={"name": "good"})
    assert api.upload(data="Internal Server Error", params={"name": "good"})["state"] == "failed"
    assert api.upload(data="Internal Server Error", params={"name": "good", "replace": True})["rows"] == 0


@contextmanager
def pending(api, name):
    """An import that another process has begun, and does not finish."""
    catalog = Catalog(api.root / "data")
    workspace = catalog.open_workspace()
    catalog.add(Entry(workspace.id, name, source={"kind": "upload", "location": "next.csv"}))
    yield workspace.id
    catalog.close_workspace(workspace)


def test_deleting_a_pending_replacement_leaves_the_ready_dataset(api):
    ready = api.upload(data=SALES, params={"name": "kept"})
    for by_name in True, False:
        with pending(api, "kept") as id:
            api("DELETE", "/kept" if by_name else f"/{id}", 204)
            api("DELETE", f"/{id}", 404)
            assert api("GET", "/kept") == ready


def test_a_name_tells_of_its_last_import(api):
    old = api.upload(data=SALES, params={"name": "monthly"})
    with pending(api, "monthly") as id:
        info = api("GET", "/monthly")
        assert (info["id"], info["state"], info["earlier"]["id"]) == (id, "pending", old["id"])
        assert "running" in api("GET", "/monthly/rows")["warning"]
    failed = api.upload(data="day\n03/04/2024\n", params={"name": "monthly"})
    info = api("GET", "/monthly")
    assert (info["state"], info["error"], "rows" in info) == ("failed", failed["error"], False)
    for route in "", "/rows", "/summary":
        assert failed["error"] in api("GET", f"/{old['id']}{route}")["warning"]
    api("DELETE", f"/{failed['id']}", 204)
    assert api("GET", "/monthly") == old
    assert "warning" not in api("GET", "/monthly/rows")


def test_an_upload_called_like_a_path_import_asks_which_is_meant(api, monkeypatch):
    monkeypatch.chdir(api.root)
    Path("orders.csv").write_text(SALES)
    orders, file = oryxnb.import_dataset("orders.csv").wait(), ("orders.csv", SALES + "east,1,2024-04-01")
    replacing, beside = re.findall(r"pass (name=\w+)", api("POST", "", 409, files={"file": file})["message"])
    assert api.upload(files={"file": file}, params=beside)["name"] == "orders_2"
    assert orders.rows == 3
    api.upload(files={"file": file}, params=replacing)
    assert orders.rows == 4


def test_months_are_sent_as_pandas_spells_them(api, monkeypatch):
    monkeypatch.chdir(api.root)
    oryxnb.import_dataset(pd.DataFrame({"m": pd.PeriodIndex(["2024-01", None], freq="M")}), "months").wait()
    assert api("GET", "/months/rows")["rows"] == [{"m": "2024-01"}, {"m": None}]


def test_a_browsers_form_needs_its_xsrf_field(api):
    browser = Client(api.url.removesuffix("oryx/datasets"), api.root)
    browser("GET")  # which logs it in, by a cookie
    del browser.session.headers["Authorization"]
    browser.session.cookies["_xsrf"] = xsrf = "c0ffee" * 4
    file = {"file": ("browsed.csv", SALES)}
    for fields in {}, {"_xsrf": "decade" * 4}:
        assert "xsrf" in browser("POST", "", 403, files=file, data=fields)["message"].lower()
    browser("POST", "?name=browsed", 403, data=SALES)
    api("GET", "/browsed", 404)
    assert browser.upload(files=file, data={"_xsrf": xsrf})["rows"] == 3
    api.wait_until_tidy()


def test_a_form_with_options(api):
    file = "Q1 days.csv.gz", gzip.compress(b"day\n03/04/2024\n")
    failed = api.upload(files={"file": file})
    assert (failed["name"], failed["state"]) == ("q1_days", "failed")
    assert "dayfirst" in api("GET", f"/{failed['id']}/rows", 409)["message"]
    api.upload(files={"file": file}, data={"dayfirst": "true"})
    assert api("GET", "/q1_days/rows")["rows"] == [{"day": "2024-04-03"}]


def test_it_shares_datasets_with_a_notebook_in_its_root(api, monkeypatch):
    monkeypatch.chdir(api.root)
    api.upload(data=SALES, params={"name": "posted"})
    assert oryxnb.get_dataset("posted").rows == 3
    Path("many.csv").write_text("n\n" + "\n".join(map(str, range(300_000))))
    oryxnb.import_dataset("many.csv").wait()
    for offset in 0, 131_070, 299_998:
        rows = api("GET", f"/many/rows?offset={offset}&limit=4")["rows"]
        assert [row["n"] for row in rows] == list(range(300_000)[offset : offset + 4])


def test_every_route_needs_authentication_and_authorisation(api):
    api.upload(data=SALES, params={"name": "guarded"})
    reads = [("GET", path) for path in ("", "/guarded", "/guarded/summary", "/guarded/rows")]
    for method, path in [*reads, ("POST", "?name=guarded"), ("DELETE", "/guarded")]:
        body = "a\n1\n" if method == "POST" else None
        for headers in {"Authorization": None}, {"X-May": "write" if method == "GET" else "read"}:
            api.session.cookies.clear()
            message = api(method, path, 403, headers=headers, data=body)["message"]
            assert ("token is missing" in message) == ("Authorization" in headers)
    assert api("GET", "/guarded")["rows"] == 3


@pytest.mark.parametrize(
    ("method", "path", "options", "cause"),
    [
        ("POST", "", {}, "empty"),
        ("POST", "?path=sales.csv", {}, "never read"),
        ("POST", "", {"json": {"path": "sales.csv"}}, "never read"),
        ("POST", "", {"data": {"url": "sales.csv"}}, "never read"),
        ("POST", "", {"files": {"url": (None, "sales.csv")}}, "never read"),
        ("POST", "", {"data": "x", "headers": {"Content-Type": "multipart/form-data"}}, "form"),
        ("POST", "?name=a/b", {"data": SALES}, "name"),
        ("POST", "?dayfirst=perhaps", {"data": SALES}, "True or False"),
        ("GET", "/known/rows?limit=10001", {}, "0 to 10,000"),
        ("GET", "/known/rows?offset=-1", {}, "offset"),
        ("GET", "/known/summary?group=regoin", {}, "Did you mean 'Region'"),
        ("GET", "/known/summary?groups=region", {}, "Did you mean 'group'"),
    ],
)
def test_a_bad_request_gets_its_cause(api, method, path, options, cause):
    api.upload(data=SALES, params={"name": "known"})
    assert cause in api(method, path, 400, **options)["message"]
    api.wait_until_tidy()


def start_post(api, **headers):
    address = urlsplit(api.url)
    connection = http.client.HTTPConnection(address.netloc, timeout=PATIENCE)
    connection.putrequest("POST", f"{address.path}?name=large")
    for name, value in {"Authorization": "token secret", **headers}.items():
        connection.putheader(name.replace("_", "-"), value)
    connection.endheaders()
    return connection


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(api):
    response = start_post(api, Content_Length=10**12).getresponse()
    assert (response.status, b"1,000,000 bytes" in response.read()) == (413, True)


def test_an_upload_of_undeclared_size_is_refused_at_the_limit(api):
    connection = start_post(api, Transfer_Encoding="chunked")
    connection.send(b"%x\r\n%s" % (LIMIT + 1, b"1" * (LIMIT + 1)))
    assert connection.getresponse().status == 413
    api.wait_until_tidy()


def test_an_upload_that_breaks_off_leaves_nothing(api):
    connection = start_post(api, Content_Length=1000, Expect="100-continue")
    assert b"100" in connection.sock.recv(100)
    connection.send(SALES.encode())
    connection.close()
    api.wait_until_tidy()
    api("GET", "/large", 404)


def test_only_real_use_makes_the_next_server_warm_up(api, monkeypatch, tmp_path):
    begun = []
    monkeypatch.setattr(WarmUp, "_begin", lambda self: begun.append(self.mark))
    api.upload(data=SALES, params={"name": "warm"})
    api("DELETE", "/warm", status=204)
    used = WarmUp(api.root)
    for warm_up in used, WarmUp(tmp_path):
        warm_up.at_start()
    os.utime(used.mark, (0, 0))
    used.at_start()
    assert begun == [used.mark]
