import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from lab import unavailable
from s3 import s3_bucket

__all__ = ["s3_bucket"]


@pytest.fixture(scope="session")
def postgres_server():
    """The URL, without a database, of a PostgreSQL server of our own on loopback."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    control = shutil.which("pg_ctl") or next(reversed(debian), None)
    if not control:
        unavailable("This test needs a PostgreSQL server. On Debian, run: apt-get install postgresql")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # It refuses to run as root, and another user can't enter pytest's folders.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*words):
            command = [control, "--silent", "-D", Path(folder, "data"), *words]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        pg_ctl("initdb", "-o", "--username=tester --auth=trust --encoding=UTF8 --no-locale --no-sync")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off -c timezone=UTC"
        pg_ctl("start", "--wait", "-l", Path(folder, "log"), "-o", options)
        try:
            yield f"postgresql+psycopg://tester@127.0.0.1:{port}"
        finally:
            pg_ctl("stop", "--mode=immediate")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """An engine for an empty database."""
    import sqlalchemy

    url = f"sqlite:///{tmp_path / 'test.db'}"
    if request.param == "postgresql":
        server, name = request.getfixturevalue("postgres_server"), f"test_{uuid.uuid4().hex}"
        admin = sqlalchemy.create_engine(f"{server}/postgres", isolation_level="AUTOCOMMIT")
        with admin.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        admin.dispose()
        url = f"{server}/{name}"
    engine = sqlalchemy.create_engine(url)
    yield engine
    engine.dispose()
