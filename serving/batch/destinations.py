"""Where a batch job's predictions go: a file, or a BigQuery table."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

from churncore.errors import ChurncastError
from churncore.execution.beam_options import Runner
from churncore.io import storage
from churncore.io.atomic import AtomicWrite
from churncore.io.tables.reading import is_bigquery, source_files
from churncore.io.tables.spill import SpilledBatch, read_spilled
from churncore.io.tables.writing import write_table, writer_for


@dataclass(frozen=True)
class Destination:
    """The output of a batch job, and the staging folder where workers leave its pieces."""

    name: str
    """A file's path, or a `bq://` table."""
    draft: AtomicWrite
    """The atomic write whose staging folder holds the pieces until they are joined."""
    project: str | None
    """The Google Cloud project that is billed for BigQuery."""
    overwrite: bool
    """Whether an existing BigQuery table may be replaced."""

    @classmethod
    def checked(
        cls, name: str, source: str | None, runner: Runner, project: str | None, overwrite: bool
    ) -> "Destination":
        """Build a destination, after checking before any work is done that it can be written.

        Raises:
            ChurncastError: `name` is part of `source`, is out of the runner's reach, has an unknown
                format, or is a BigQuery table that may not be written.
        """
        inputs = [source, *map(os.path.realpath, source_files(source))] if source else []
        if name in inputs or os.path.realpath(name) in inputs:
            raise ChurncastError(
                f"{name} is part of the input. Choose another place for the output."
            )
        runner.refuse_local(name)
        if not is_bigquery(name):
            writer_for(name)
            storage.check_reachable(name)
            return cls(name, AtomicWrite(name), project, overwrite)

        from churncore.io.tables import bigquery

        bigquery.check_destination(name, project, overwrite)
        scratch = runner.option("temp_location") if runner.is_remote else tempfile.gettempdir()
        if scratch is None:
            raise ChurncastError("Workers need a place for their pieces. Set beam.temp_location.")
        return cls(name, _staging_for_bigquery(scratch), project, overwrite)

    def with_new_staging(self) -> "Destination":
        """Return a copy with a new staging folder, so that two runs share no piece or load job."""
        if is_bigquery(self.name):
            return replace(self, draft=_staging_for_bigquery(posixpath.dirname(self.draft.target)))
        return replace(self, draft=AtomicWrite(self.name))

    def write(self, pieces: Iterable[SpilledBatch]) -> None:
        """Join the pieces and publish the output. Safe to retry while the staging folder exists."""
        batches = read_spilled(pieces)
        first = next(batches)
        alike = chain([first], (batch.cast(first.schema) for batch in batches))
        if is_bigquery(self.name):
            from churncore.io.tables import bigquery

            job_id = self.draft.target.rpartition("/")[2]
            bigquery.load_table(
                self.name, first.schema, alike, self.project, self.overwrite, job_id
            )
        else:
            write_table(self.draft.file, first.schema, alike)
            self.draft.publish_file()


def _staging_for_bigquery(scratch: str) -> AtomicWrite:
    """Start a uniquely named atomic write. The name is also the id of the BigQuery load job."""
    return AtomicWrite(storage.join(scratch, f"churncast-{uuid.uuid4().hex}"))
