"""An S3 server (moto) on loopback. Import `s3_bucket` into a conftest or a test module."""

import os
import threading
import uuid
from contextlib import contextmanager
from urllib.parse import unquote

import pytest
from lab import unavailable

READER = "reader"  # an access key that the server lets only read
_CODES = {403: "AccessDenied", 400: "InvalidRequest"}


class Bucket(str):
    """A bucket's name. `requests` has each method and path that its server got.

    Set `fault` to a function of those two. It may wait, and may give the status to fail the request with.
    """

    def __init__(self, name):
        self.requests, self.fault, self.client = [], lambda method, path: None, None

    def objects(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self, Prefix=prefix)
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def read(self, key):
        return self.client.get_object(Bucket=self, Key=key)["Body"].read()

    def write(self, key, data):
        self.client.put_object(Bucket=self, Key=key, Body=data)

    def delete(self, key):
        self.client.delete_object(Bucket=self, Key=key)


def _with_faults(moto, bucket):
    def application(request, respond):
        method, path = request["REQUEST_METHOD"], unquote(request["RAW_URI"])
        bucket.requests.append((method, path))
        is_reader = f"Credential={READER}/" in request.get("HTTP_AUTHORIZATION", "")
        status = 403 if is_reader and method not in ("GET", "HEAD") else bucket.fault(method, path)
        if not status:
            return moto(request, respond)
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond(f"{status} {_CODES[status]}", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{_CODES[status]}</Code><Message>{_CODES[status]}</Message></Error>".encode()]

    return application


@contextmanager
def serving(patch, folder):
    """An empty bucket. Plain `s3://<name>/...` URLs reach it, in subprocesses too."""
    try:
        import boto3
        import s3fs
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import WSGIRequestHandler, make_server
    except ImportError as error:
        unavailable(f"S3 tests need moto[server] and s3fs: {error}")

    class Quiet(WSGIRequestHandler):
        def log(self, *_):
            pass

    bucket = Bucket(f"oryxnb-{uuid.uuid4().hex[:12]}")
    application = _with_faults(DomainDispatcherApplication(create_backend_app), bucket)
    server = make_server("127.0.0.1", 0, application, threaded=True, request_handler=Quiet)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"

    # Nothing of the developer's own AWS set-up may take part.
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        patch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "no-aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-aws-credentials"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        patch.setenv(name, value)

    # fsspec keeps its clients, and an earlier one points at an earlier server.
    s3fs.S3FileSystem.clear_instance_cache()
    try:
        bucket.client = boto3.Session().client("s3", endpoint_url=endpoint)
        bucket.client.create_bucket(Bucket=bucket)
        yield bucket
    finally:
        s3fs.S3FileSystem.clear_instance_cache()
        server.shutdown()
        server.server_close()


@pytest.fixture
def s3_bucket(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path) as bucket:
        yield bucket
