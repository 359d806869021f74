"""Reading BigQuery tables as parallel Arrow streams, and writing them in one load job."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pyarrow as pa

from churncore.console import note
from churncore.errors import ChurncastError, requires_extra
from churncore.io.gcp import credentials, explained, grpc_client, project_or_default
from churncore.io.tables.parts import Part, Rows, as_rows, batch_rows, cast_cells, rebatch
from churncore.io.tables.writing import Batches, write_table

with requires_extra("gcp"):
    from google.api_core import exceptions
    from google.cloud import bigquery, bigquery_storage_v1

_NAME = re.compile(r"bq://((?:[a-z0-9.-]+:)?[a-z0-9-]+)\.(\w+)\.([\w -]+)")
_ROWS_IN_A_STREAM = 1_000_000
_QUERY_TABLE_LIFE = timedelta(days=1)
_SQL_TYPES = {bool: "BOOL", int: "INT64", float: "FLOAT64", date: "DATE", str: "STRING"}


@dataclass(frozen=True)
class Stream(Part):
    """One stream of a read session, which BigQuery ends after six hours."""

    name: str

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        def messages() -> Iterator[pa.RecordBatch]:
            with explained(self.file):
                for response in _reader().read_rows(self.name):
                    message = response.arrow_record_batch.serialized_record_batch
                    if message:
                        yield pa.ipc.read_record_batch(message, self.schema).select(columns)

        yield from as_rows(rebatch(messages(), batch_rows(len(columns))), self.file)


@dataclass(frozen=True)
class BigQueryTable(Part):
    """A whole BigQuery table.

    Its schema holds only the column names and which columns are nested. The real types arrive with
    the streams.

    Attributes:
        project: The project that is billed for reading.
        rows: The table's number of rows, which sets how many streams are asked for.
        moment: The time as of which every read session sees the table.
    """

    project: str
    rows: int
    moment: datetime

    def divided(self, names: Sequence[str]) -> list[Part]:
        """Open a read session of only these columns, and return its streams.

        BigQuery bills by the columns that are read.
        """
        table = _reference(self.file)
        wanted = [self.require(name) for name in names]
        session = bigquery_storage_v1.types.ReadSession(
            table=table.to_bqstorage(),
            data_format=bigquery_storage_v1.types.DataFormat.ARROW,
            table_modifiers={"snapshot_time": self.moment},
            read_options={"selected_fields": list(dict.fromkeys(wanted)) or self.schema.names[:1]},
        )
        with explained(self.file):
            session = _reader().create_read_session(
                parent=f"projects/{self.project}",
                read_session=session,
                max_stream_count=min(1 + self.rows // _ROWS_IN_A_STREAM, 1000),
            )
        if not session.streams:
            raise ChurncastError(f"{self.file} has no rows.")
        schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
        return [
            Stream(f"{self.file}, stream {number}", schema, stream.name)
            for number, stream in enumerate(session.streams, 1)
        ]

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        for stream in self.divided(columns):
            yield from stream.read(columns)


def table_parts(uri: str, project: str | None) -> list[Part]:
    """Return the table `bq://project.dataset.table` as a single part, billed to `project`.

    Raises:
        ChurncastError: The table cannot be read, or is a view or another kind that needs a query.
    """
    client = _client(project)
    with explained(uri):
        table = client.get_table(_reference(uri))
    if table.table_type not in (None, "TABLE", "SNAPSHOT"):
        raise ChurncastError(
            f"{uri} is a {table.table_type.lower()}. Select from it in data.query."
        )
    # This machine's clock may be behind the table's last change.
    now = datetime.now(UTC)
    moment = max(now, table.modified or now)
    nested = {
        f.name for f in table.schema if f.mode == "REPEATED" or f.fields or f.field_type == "RANGE"
    }
    schema = pa.schema(
        (f.name, pa.list_(pa.null()) if f.name in nested else pa.null()) for f in table.schema
    )
    return [BigQueryTable(uri, schema, client.project, table.num_rows or 0, moment)]


def run_query(
    sql: str, parameters: Mapping[str, Any], project: str | None, most_bytes: int | None
) -> str:
    """Run a query once, storing its result in a table that expires after a day.

    Args:
        sql: The query.
        parameters: The values of its `@name` parameters.
        project: The project to bill and to store the result in, or None for the default.
        most_bytes: The most bytes that the query may scan, or None for no limit.

    Returns:
        The `bq://` name of the result table.

    Raises:
        ChurncastError: The query fails, or a dry run shows that it would exceed `most_bytes`.
    """
    client = _client(project)
    values = [
        bigquery.ScalarQueryParameter(name, _SQL_TYPES[type(value)], value)
        for name, value in parameters.items()
    ]
    with explained("data.query"):
        plan = client.query(sql, bigquery.QueryJobConfig(dry_run=True, query_parameters=values))
        scanned = plan.total_bytes_processed or 0
        note(f"The query will scan {scanned:,} bytes.")
        if most_bytes is not None and scanned > most_bytes:
            raise ChurncastError(f"That is more than data.maximum_bytes_billed, {most_bytes:,}.")
        # A query can write only to a data set in the location of the tables that it reads.
        location = plan.location or "US"
        dataset = bigquery.Dataset(
            f"{client.project}.churncast_{location.lower().replace('-', '_')}"
        )
        dataset.location = location
        try:
            client.get_dataset(dataset.reference)
        except exceptions.NotFound:
            client.create_dataset(dataset, exists_ok=True)
        name = f"{client.project}.{dataset.dataset_id}.query_{uuid.uuid4().hex}"
        _reference(f"bq://{name}")  # Validates the name before it goes into SQL.
        expiry = (datetime.now(UTC) + _QUERY_TABLE_LIFE).strftime("%Y-%m-%d %H:%M:%S UTC")
        job = bigquery.QueryJobConfig(query_parameters=values)
        if most_bytes is not None:
            job.maximum_bytes_billed = most_bytes
        options = f"OPTIONS (expiration_timestamp = TIMESTAMP '{expiry}')"
        client.query(f"CREATE TABLE `{name}` {options} AS\n{sql}", job, location=location).result()
    return f"bq://{name}"


def check_destination(uri: str, project: str | None, overwrite: bool) -> bool:
    """Check an output table before any work is done, and return whether it exists.

    Raises:
        ChurncastError: Its data set cannot be reached, or the table exists and `overwrite` is
            false.
    """
    client, table = _client(project), _reference(uri)
    with explained(uri):
        client.get_dataset(f"{table.project}.{table.dataset_id}")
        with suppress(exceptions.NotFound):
            client.get_table(table)
            if not overwrite:
                raise ChurncastError(
                    f"{uri} exists. To replace it, pass --overwrite or set `overwrite: true`."
                )
            return True
    return False


def move_table(source: str, target: str, project: str | None) -> None:
    """Replace one `bq://` table with another in a single step, and delete that other."""
    client, (old, new) = _client(project), map(_reference, (target, source))
    with explained(target):
        client.query(f"CREATE OR REPLACE TABLE `{old}` AS SELECT * FROM `{new}`").result()
        client.delete_table(new)


def load_table(
    uri: str, schema: pa.Schema, batches: Batches, project: str | None, overwrite: bool, job_id: str
) -> None:
    """Write batches to a BigQuery table in one load job, so that all rows arrive or none do.

    Args:
        uri: The table, as `bq://project.dataset.table`.
        schema: The batches' schema. Punctuation in a column name becomes an underscore.
        batches: The rows to write.
        project: The project to bill, or None for the default.
        overwrite: Whether to replace the rows of an existing table.
        job_id: The load job's id. A retry with the same id waits for the first attempt, and does
            not load the rows again.
    """
    client = _client(project)
    kinds = {field.name: _sql_type(field.type) for field in schema}
    # A BigQuery column name cannot contain a dot, as `churn_0.5` does.
    fields = [bigquery.SchemaField(re.sub(r"\W", "_", name), kind) for name, kind in kinds.items()]
    stored = pa.schema((field.name, _ARROW_TYPES[field.field_type]) for field in fields)
    job = bigquery.LoadJobConfig(
        source_format=bigquery.SourceFormat.PARQUET,
        schema=fields,
        write_disposition="WRITE_TRUNCATE" if overwrite else "WRITE_EMPTY",
    )
    with tempfile.TemporaryDirectory() as folder, explained(uri):
        path = os.path.join(folder, "predictions.parquet")
        write_table(path, stored, (cast_cells(batch, stored) for batch in batches))
        table = _reference(uri)
        location = client.get_dataset(f"{table.project}.{table.dataset_id}").location
        try:
            with open(path, "rb") as file:
                load = client.load_table_from_file(
                    file, table, job_id=job_id, location=location, job_config=job
                )
        except exceptions.Conflict:
            load = client.get_job(job_id, location=location)
        load.result()


_ARROW_TYPES = {"INT64": pa.int64(), "FLOAT64": pa.float64(), "STRING": pa.string()}


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind):
        return "INT64"
    if pa.types.is_floating(kind):
        return "FLOAT64"
    return "STRING"


def _reference(uri: str) -> Any:
    """Parse a `bq://` name into a table reference, raising `ChurncastError` if it is invalid."""
    if not (match := _NAME.fullmatch(uri)):
        raise ChurncastError(f"{uri} is not a table's name. Write bq://project.dataset.table.")
    return bigquery.DatasetReference(match[1], match[2]).table(match[3])


def _client(project: str | None) -> Any:
    return bigquery.Client(project_or_default(project), credentials("BIGQUERY_EMULATOR_HOST"))


def _reader() -> Any:
    return grpc_client(bigquery_storage_v1.BigQueryReadClient, "BIGQUERY_STORAGE_EMULATOR_HOST")
