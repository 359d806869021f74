"""Where a batch job's predictions go: a file, or a BigQuery table."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

from churncore import storage
from churncore.drafts import Draft
from churncore.errors import ChurncastError
from churncore.runners import Runner
from churncore.tables.pieces import Piece, read_pieces
from churncore.tables.sources import is_table, source_files
from churncore.tables.writing import write_table, writer_for


@dataclass(frozen=True)
class Destination:
    """An output, and the draft in which workers leave its pieces."""

    name: str
    draft: Draft
    project: str | None
    overwrite: bool

    @classmethod
    def checked(
        cls, name: str, source: str | None, runner: Runner, project: str | None, overwrite: bool
    ) -> "Destination":
        """A destination that can be written, as far as can be known before the work."""
        inputs = [source, *map(os.path.realpath, source_files(source))] if source else []
        if name in inputs or os.path.realpath(name) in inputs:
            raise ChurncastError(
                f"{name} is part of the input. Choose another place for the output."
            )
        runner.refuse_local(name)
        if not is_table(name):
            writer_for(name)
            storage.check_reachable(name)
            return cls(name, Draft(name), project, overwrite)

        from churncore.tables import bigquery

        bigquery.check_destination(name, project, overwrite)
        scratch = runner.option("temp_location") if runner.is_remote else tempfile.gettempdir()
        if scratch is None:
            raise ChurncastError("Workers need a place for their pieces. Set beam.temp_location.")
        return cls(name, _draft_of_a_table(scratch), project, overwrite)

    def with_a_new_draft(self) -> "Destination":
        """The same output for another run, which must share no piece and no load job with this."""
        if is_table(self.name):
            return replace(self, draft=_draft_of_a_table(posixpath.dirname(self.draft.target)))
        return replace(self, draft=Draft(self.name))

    def write(self, pieces: Iterable[Piece]) -> None:
        """Join the pieces, and put them in place. It can be retried while the draft is there."""
        batches = read_pieces(pieces)
        first = next(batches)
        alike = chain([first], (batch.cast(first.schema) for batch in batches))
        if is_table(self.name):
            from churncore.tables import bigquery

            job_id = self.draft.target.rpartition("/")[2]
            bigquery.load_table(
                self.name, first.schema, alike, self.project, self.overwrite, job_id
            )
        else:
            write_table(self.draft.file, first.schema, alike)
            self.draft.publish_file()


def _draft_of_a_table(scratch: str) -> Draft:
    """The name of its target is also the id of its BigQuery load job."""
    return Draft(storage.join(scratch, f"churncast-{uuid.uuid4().hex}"))
