"""Where a batch job's predictions go: one file, a folder of files, or a table."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain

import pyarrow as pa

from churncore.config.locations import database_table
from churncore.errors import ChurncastError
from churncore.execution.beam_options import Runner
from churncore.io import storage
from churncore.io.atomic import AtomicWrite
from churncore.io.tables.reading import is_bigquery, source_files
from churncore.io.tables.spill import SpilledBatch, in_order, read_spilled
from churncore.io.tables.writing import Batches, write_table, writer_for

_BATCHES_IN_A_FILE = 16


@dataclass(frozen=True)
class Destination:
    """The output of a batch job, and the staging folder where workers leave its pieces."""

    name: str
    """A file's path, a pattern such as `scores/*.parquet`, or a table's location."""
    draft: AtomicWrite
    """The atomic write whose staging folder holds the pieces until they are joined."""
    project: str | None
    """The Google Cloud project that is billed for BigQuery."""
    overwrite: bool
    """Whether an existing table may be replaced."""
    append: bool = False
    """Whether the rows are added to a SQL table, under their as-of date."""

    @classmethod
    def checked(
        cls,
        name: str,
        sources: Sequence[str],
        runner: Runner,
        project: str | None,
        overwrite: bool,
        append: bool = False,
    ) -> Destination:
        """Build a destination, after checking before any work is done that it can be written.

        Raises:
            ChurncastError: `name` is part of the `sources`, is out of the runner's reach, has an
                unknown format, or is a table that may not be written.
        """
        inputs = [*sources, *(os.path.realpath(f) for s in sources for f in source_files(s))]
        table, tables = database_table(name), filter(None, map(database_table, sources))
        is_read = table is not None and any(source.reads(table) for source in tables)
        if is_read or name in inputs or os.path.realpath(name) in inputs:
            raise ChurncastError(
                f"{name} is part of the input. Choose another place for the output."
            )
        runner.refuse_local(name)
        if table:
            from churncore.io.databases import writing

            writing.check_destination(table, overwrite, append)
        elif append:
            raise ChurncastError(f"{name}: only a table in a SQL database can be appended to.")
        elif is_bigquery(name):
            from churncore.io.tables import bigquery

            bigquery.check_destination(name, project, overwrite)
        else:
            writer_for(name)
            storage.check_reachable(name)
            return cls(name, AtomicWrite(_folder_of_shards(name) or name), project, overwrite)
        scratch = runner.option("temp_location") if runner.is_remote else tempfile.gettempdir()
        if scratch is None:
            raise ChurncastError("Workers need a place for their pieces. Set beam.temp_location.")
        return cls(name, _staging_for_a_table(scratch), project, overwrite, append)

    def with_new_staging(self) -> Destination:
        """Return a copy with a new staging folder, so that two runs share no piece or load job."""
        if is_bigquery(self.name):
            return replace(self, draft=_staging_for_a_table(posixpath.dirname(self.draft.target)))
        return replace(self, draft=AtomicWrite(self.draft.target))

    def shards(self, pieces: Sequence[SpilledBatch]) -> list[list[SpilledBatch]]:
        """Group the pieces by the file that they go to. One empty group stands for no shards."""
        ordered = in_order(pieces) if _folder_of_shards(self.name) else []
        firsts = range(0, len(ordered), _BATCHES_IN_A_FILE)
        return [ordered[first : first + _BATCHES_IN_A_FILE] for first in firsts] or [[]]

    def write_shard(self, number: int, pieces: list[SpilledBatch]) -> list[str]:
        """Write one group from `shards` to the staging folder, and list the file, if any."""
        if not pieces:
            return []
        name = posixpath.basename(self.name).replace("*", f"part-{number:05d}")
        write_table(storage.join(self.draft.folder, name), *_alike(pieces))
        return [name]

    def write(
        self, pieces: Sequence[SpilledBatch], as_of: date | None, files: Sequence[str] = ()
    ) -> None:
        """Join the pieces and publish the output. Safe to retry while the staging folder exists.

        Args:
            pieces: The batches of predictions.
            as_of: The date to append them under, or None for today.
            files: The shards, if workers have written them already.
        """
        if _folder_of_shards(self.name):
            files = files or self.write_shard(0, list(pieces))
            self.draft.publish_folder(files, index=max(files))
            return
        schema, alike = _alike(pieces)
        if table := database_table(self.name):
            from churncore.io.databases import writing

            day = (as_of or date.today()) if self.append else None
            writing.write_rows(table, schema, alike, self.overwrite, day)
        elif is_bigquery(self.name):
            from churncore.io.tables import bigquery

            job_id = self.draft.target.rpartition("/")[2]
            bigquery.load_table(self.name, schema, alike, self.project, self.overwrite, job_id)
        else:
            write_table(self.draft.file, schema, alike)
            self.draft.publish_file()


def _alike(pieces: Iterable[SpilledBatch]) -> tuple[pa.Schema, Batches]:
    """Read pieces back in order, with the types of the first."""
    batches = read_spilled(pieces)
    first = next(batches)
    return first.schema, chain([first], (batch.cast(first.schema) for batch in batches))


def _folder_of_shards(name: str) -> str | None:
    """Return the folder of an output that is written as many files, or None for any other."""
    folder, pattern = posixpath.split(name)
    return folder if folder and pattern.startswith("*.") else None


def _staging_for_a_table(scratch: str) -> AtomicWrite:
    """Start a uniquely named atomic write. The name is also the id of a BigQuery load job."""
    return AtomicWrite(storage.join(scratch, f"churncast-{uuid.uuid4().hex}"))
