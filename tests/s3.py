"""An S3 server (moto) on loopback. Import `s3_bucket` into a conftest or a test module."""

import os
import uuid

import pytest
from lab import unavailable


@pytest.fixture
def s3_bucket(monkeypatch, tmp_path):
    """The name of an empty bucket. Plain `s3://<name>/...` URLs reach it, in subprocesses too."""
    try:
        import boto3
        import s3fs
        from moto.server import ThreadedMotoServer
    except ImportError as error:
        unavailable(f"S3 tests need moto[server] and s3fs: {error}")

    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"

    # Nothing of the developer's own AWS set-up may take part.
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "no-aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-aws-credentials"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)

    # fsspec keeps its clients, and an earlier one points at an earlier server.
    s3fs.S3FileSystem.clear_instance_cache()
    bucket = f"oryxnb-{uuid.uuid4().hex[:12]}"
    try:
        boto3.Session().client("s3", endpoint_url=endpoint).create_bucket(Bucket=bucket)
        yield bucket
    finally:
        s3fs.S3FileSystem.clear_instance_cache()
        server.stop()
