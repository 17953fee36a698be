import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from lab import unavailable
from s3 import s3_bucket

__all__ = ["s3_bucket"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_server():
    """The address of a PostgreSQL server of our own on loopback. Its zone is not UTC, so that shifts show."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    control = shutil.which("pg_ctl") or next(reversed(debian), None)
    if not control:
        unavailable("This test needs a PostgreSQL server. On Debian, run: apt-get install postgresql")
    port = free_port()
    # It refuses to run as root, and another user can't enter pytest's folders.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*words):
            command = [control, "--silent", "-D", Path(folder, "data"), *words]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        pg_ctl("initdb", "-o", "--username=tester --auth=trust --encoding=UTF8 --no-locale --no-sync")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off -c timezone=Europe/Oslo"
        pg_ctl("start", "--wait", "-l", Path(folder, "log"), "-o", options)
        try:
            yield f"tester@127.0.0.1:{port}"
        finally:
            pg_ctl("stop", "--mode=immediate")


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory):
    """The same for MariaDB. It is not in strict mode, where it changes the most without a word."""
    import pymysql

    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        unavailable("This test needs a MariaDB server. On Debian, run: apt-get install mariadb-server-core")
    folder, port = tmp_path_factory.mktemp("mariadb"), free_port()
    options = f"""--no-defaults --user={getpass.getuser()} --bind-address=127.0.0.1 --port={port} --socket=
        --skip-grant-tables --default-time-zone=+02:00 --sql-mode= --log-error=log
        --innodb-log-file-size=4M --innodb-flush-log-at-trx-commit=0 --innodb-stats-persistent=0"""
    server = subprocess.Popen([program, *options.split(), f"--datadir={folder}"], stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with suppress(pymysql.OperationalError), pymysql.connect(host="127.0.0.1", port=port):
                break
            assert server.poll() is None, (folder / "log.err").read_text()
            time.sleep(0.1)
        yield f"tester@127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


DRIVERS = {
    "sqlite": None,
    "postgresql": ("postgresql+psycopg", "postgres_server", "postgres"),
    "pymysql": ("mariadb+pymysql", "mariadb_server", ""),
    "mysqlconnector": ("mysql+mysqlconnector", "mariadb_server", ""),
    "no returning": ("mysql+pymysql", "mariadb_server", ""),
}


@pytest.fixture(params=DRIVERS)
def database(request, tmp_path):
    """An engine for an empty database."""
    import sqlalchemy

    url = f"sqlite:///{tmp_path / 'test.db'}"
    if DRIVERS[request.param]:
        driver, fixture, first_database = DRIVERS[request.param]
        server, name = f"{driver}://{request.getfixturevalue(fixture)}", f"test_{uuid.uuid4().hex}"
        first = f"{server}/{first_database}".replace("mysqlconnector", "pymysql")
        admin = sqlalchemy.create_engine(first, isolation_level="AUTOCOMMIT")
        with admin.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        admin.dispose()
        url = f"{server}/{name}"
    engine = sqlalchemy.create_engine(url)
    if request.param == "no returning":  # as MySQL itself
        engine.connect().close()
        engine.dialect.insert_returning = engine.dialect.insert_executemany_returning = False
    yield engine
    engine.dispose()
