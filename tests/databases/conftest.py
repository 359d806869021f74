"""A real PostgreSQL server on 127.0.0.1, which the tests start and stop."""

import glob
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi


class Server:
    password = "s3cret-word"

    def __init__(self, programs, folder, port):
        self.programs, self.folder, self.port = programs, Path(folder), port
        self.url = f"postgresql://owner:{self.password}@127.0.0.1:{port}/postgres"
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root.
        (self.folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "-U", "owner", "-A", "scram-sha-256", "--pwfile", "password", "-N")

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self.run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def kill(self):
        self.run("pg_ctl", "stop", "-w", "-m", "immediate")

    def sql(self, statements):
        with dbapi.connect(self.url, autocommit=True) as connection, connection.cursor() as cursor:
            for statement in statements.split("; "):
                cursor.execute(statement)
            return cursor.fetch_arrow_table().to_pandas() if cursor.description else None

    def load(self, name, frame):
        with dbapi.connect(self.url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, pa.table(frame), mode="replace")


@pytest.fixture(scope="session")
def postgres(free_port):
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    if not found:
        pytest.skip("PostgreSQL's initdb is not on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(found).resolve().parent, folder, free_port())
        server.start()
        yield server
        server.kill()
