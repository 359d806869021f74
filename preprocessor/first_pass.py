"""The first pass over a table: a survey of all its rows, and a sample of the training split."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from churncore.arrays import Floats, Ints
from churncore.config import Columns, Settings
from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.observations import text_ids
from churncore.parallel import ordered_map
from churncore.survey import Survey, survey_rows, time_columns
from churncore.tables.parts import Part, Rows
from preprocessor.candidates import candidate_names
from preprocessor.sample import Sample
from preprocessor.splits import draws


@dataclass(frozen=True)
class Job:
    """A table and what to make of it, as far as its header can tell."""

    columns: Columns
    settings: Settings
    first_part: Part
    several_files: bool
    candidates: list[str]
    left_out: dict[str, str]
    duplicates: dict[str, Ints] = field(default_factory=dict)
    """By file, the positions of exact duplicates, once they are known."""

    @classmethod
    def of(cls, parts: list[Part], columns: Columns, settings: Settings) -> "Job":
        """Check the config's columns against the table's."""
        if settings.split.out_of_time and not columns.subscriptions:
            raise ChurncastError("split.out_of_time needs dates, so it needs data.subscriptions.")
        several_files = parts[0].file != parts[-1].file
        candidates, left_out = candidate_names(columns, parts[0])
        later = (name for part in parts for name in part.schema.names if not parts[0].find(name))
        left_out |= dict.fromkeys(later, f"{parts[0].file} does not have it")
        job = cls(columns, settings, parts[0], several_files, candidates, left_out)
        for part in parts:
            for name in job.names:
                part.require(name)
        return job

    @property
    def names(self) -> list[str]:
        """The columns that the first pass reads."""
        named = (self.columns.id, *self.columns.outcome.columns.values(), *self.candidates)
        return [name for name in named if name is not None]

    def ids(self, rows: Rows) -> pa.Array:
        """The rows' ids."""
        return text_ids(rows, self.columns.id, self.several_files)


@dataclass(frozen=True)
class Findings:
    """What the first pass has seen."""

    survey: Survey = field(default_factory=Survey)
    sample: Sample = field(default_factory=Sample)
    draws: tuple[Floats, ...] = ()
    """Every row's, where there are ids, to find the customers who have several rows."""


def merge_findings(findings: Iterable[Findings]) -> Findings:
    """The findings on all these rows."""
    survey, sample = Survey(), Sample()
    everyone: list[Floats] = []
    for some in findings:
        survey, sample = survey + some.survey, sample + some.sample
        everyone += some.draws
    return Findings(survey, sample.trimmed(), tuple(everyone))


def look_at(part: Part, job: Job) -> Findings:
    """Read a part once."""
    split = job.settings.split
    maybe_numbers = [*time_columns(job.columns), *job.candidates]

    def look(rows: Rows) -> Findings:
        own = draws(job.ids(rows), job.settings.seed)
        advance(len(rows), "")
        return Findings(
            survey_rows(rows, job.columns, maybe_numbers),
            Sample(((rows, own),), cutoff=1 - split.test - split.validation),
            (own,) if job.columns.id else (),
        )

    with progress("Reading", None, "rows") as advance:
        return merge_findings(ordered_map(look, part.read(job.names)))
