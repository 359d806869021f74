"""Stand-ins for BigQuery and Cloud Storage, started on 127.0.0.1."""

import io
import os
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

STAND_INS = Path(__file__).parents[2] / ".stand-ins"

# Without the extensions in its home folder, the BigQuery stand-in would try to download them.
INSTALL_EXTENSIONS = """
import duckdb, pathlib, sysconfig
for file in pathlib.Path(sysconfig.get_path("purelib")).rglob("*.duckdb_extension"):
    duckdb.install_extension(str(file))
"""


def wait_for(port, process):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise RuntimeError(f"{process.args[0]} did not start")


@pytest.fixture(scope="package")
def stand_ins(tmp_path_factory, free_port):
    if not STAND_INS.is_dir():
        pytest.skip("the stand-in servers are not installed; `make test` installs them")
    home = tmp_path_factory.mktemp("stand_ins")
    environment = os.environ | {"HOME": str(home)}
    subprocess.run(
        [STAND_INS / "bin/python", "-c", INSTALL_EXTENSIONS], env=environment, check=True
    )
    rest, grpc, files = free_port(), free_port(), free_port()
    commands = {
        rest: f"bqemulator start --ephemeral --rest-host 127.0.0.1 --rest-port {rest} "
        f"--grpc-host 127.0.0.1 --grpc-port {grpc} --project test-project",
        files: f"gcp-storage-emulator start --host 127.0.0.1 --port {files} "
        "--in-memory --default-bucket bkt",
    }
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        log = stack.enter_context((home / "log").open("w"))
        for port, command in commands.items():
            program, *arguments = command.split()
            process = subprocess.Popen(
                [STAND_INS / "bin" / program, *arguments],
                cwd=home,
                env=environment,
                stdout=log,
                stderr=log,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            wait_for(port, process)
        patch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{rest}")
        patch.setenv("BIGQUERY_STORAGE_EMULATOR_HOST", f"127.0.0.1:{grpc}")
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{files}")
        yield


@pytest.fixture
def bucket(stand_ins):
    return f"gs://bkt/{uuid.uuid4().hex}"


@pytest.fixture(scope="package")
def warehouse(stand_ins):
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import bigquery

    client = bigquery.Client("test-project", AnonymousCredentials())
    client.create_dataset("shop")
    return client


@pytest.fixture(scope="package")
def upload(warehouse):
    """Load an Arrow table into the data set `shop`, and give its `bq://` name."""
    from google.cloud import bigquery

    types = {
        "string": "STRING",
        "bool": "BOOL",
        "int64": "INT64",
        "double": "FLOAT64",
        "date32[day]": "DATE",
    }

    def load(table, name):
        file = io.BytesIO()
        pq.write_table(table, file)
        schema = [
            bigquery.SchemaField(field.name, types[str(field.type)]) for field in table.schema
        ]
        job = bigquery.LoadJobConfig(source_format="PARQUET", schema=schema)
        warehouse.load_table_from_file(file, f"shop.{name}", rewind=True, job_config=job).result()
        return f"bq://test-project.shop.{name}"

    return load
