"""The first pass over a table: a survey of all its rows, and a sample of the training split."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats, Ints
from churncore.config import Columns, Config, Settings
from churncore.console import progress
from churncore.draws import draws
from churncore.errors import ChurncastError
from churncore.observations import text_ids
from churncore.parallel import ordered_map
from churncore.schema import Schema
from churncore.survey import Survey, number_columns, survey_rows
from churncore.tables.joined import Lookup, joined
from churncore.tables.parts import Part, Rows
from churncore.tables.pieces import Piece
from churncore.tables.sources import open_attributes, open_source
from churncore.transactions.shards import Dealt
from churncore.transactions.snapshots import OUTCOME
from churncore.values.flags import refuse_inverted_event
from churncore.values.text import is_missing
from preprocessor.candidates import candidate_names, shared_out
from preprocessor.sample import Sample


@dataclass(frozen=True)
class Origin:
    """What the log behind a table of snapshots came to."""

    log: Schema
    rows: int
    dealt: Dealt
    counts: dict[str, int]
    notes: tuple[str, ...]
    left_out: dict[str, str]
    churned: tuple[Piece, ...]


@dataclass(frozen=True)
class Job:
    """A table and what to make of it, as far as its header can tell."""

    columns: Columns
    settings: Settings
    parts: list[Part]
    candidates: list[str]
    left_out: dict[str, str]
    attributes: Lookup | None = None
    attribute_columns: Columns | None = None
    """For a log: the config's columns, with only attributes in its lists."""
    origin: Origin | None = None
    duplicates: dict[str, Ints] = field(default_factory=dict)
    """By file, the positions of exact duplicates, once they are known."""

    @classmethod
    def of(
        cls,
        parts: list[Part],
        columns: Columns,
        settings: Settings,
        attributes: Lookup | None = None,
    ) -> "Job":
        """Check the config's columns against the table's. A log's attributes join its snapshots."""
        if settings.split.out_of_time and columns.durations and columns.durations != OUTCOME:
            raise ChurncastError("split.out_of_time needs dates, which data.durations lacks.")
        if columns.transactions and settings.calibration.leaver_share:
            raise ChurncastError(
                "calibration.leaver_share is for a sampled table, and not for a log."
            )
        if columns.durations and not (columns.left_values or columns.active_values):
            refuse_inverted_event(
                columns.durations.event,
                "Set data.left_values to [0] if 0 marks those who have left, or else to [1].",
            )
        attribute_columns = None
        if columns.transactions:
            columns, attribute_columns = shared_out(columns, parts[0], attributes)
        else:
            parts = joined(parts, attributes)
        candidates, left_out = candidate_names(columns, parts[0])
        later = (name for part in parts for name in part.schema.names if not parts[0].find(name))
        left_out |= dict.fromkeys(later, f"{parts[0].file} does not have it")
        job = cls(columns, settings, parts, candidates, left_out, attributes, attribute_columns)
        for part in parts:
            for name in job.names:
                part.require(name)
        return job

    @classmethod
    def configured(cls, source: str, config: Config) -> "Job":
        """The job of a config, whose source or query has come to this."""
        data, project = config.data, config.cloud.project
        attributes = open_attributes(data.customers, data.id, project)
        return cls.of(open_source(source, project), data.columns, config, attributes)

    @property
    def first_part(self) -> Part:
        """The part whose columns are the table's."""
        return self.parts[0]

    @property
    def names(self) -> list[str]:
        """The columns that the first pass reads."""
        named = (self.columns.id, *self.columns.outcome.columns.values(), *self.candidates)
        return [name for name in named if name is not None]

    def divided(self) -> list[Part]:
        """The table as the pieces that workers should read."""
        return [piece for part in self.parts for piece in part.divided(self.names)]

    def ids(self, rows: Rows) -> pa.Array:
        """The rows' ids."""
        return text_ids(rows, self.columns.id, self.parts[0].file != self.parts[-1].file)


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


def repeated_customers(findings: Findings) -> Floats:
    """The draws of the ids that come more than once."""
    ordered = np.sort(np.concatenate([np.zeros(0), *findings.draws]))
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def look_at(_: int, part: Part, job: Job) -> Findings:
    """Read a part once."""
    split = job.settings.split
    # A customer has many rows in a log, and its test split is a date.
    is_log = job.columns.transactions or job.origin
    cutoff = 1 - split.validation - (0 if is_log else split.test)
    maybe_numbers = [*number_columns(job.columns), *job.candidates]

    def look(rows: Rows) -> Findings:
        ids = job.ids(rows)
        own = draws(ids, job.settings.seed)
        if job.columns.transactions:  # Rows with no customer would crowd the others out.
            own[np.asarray(is_missing(ids))] = np.inf
        advance(len(rows), "")
        return Findings(
            survey_rows(rows, job.columns, maybe_numbers),
            Sample(((rows, own),), cutoff),
            (own,) if job.columns.id and not is_log else (),
        )

    with progress("Reading", None, "rows") as advance:
        findings = merge_findings(ordered_map(look, part.read(job.names)))
    # With no other part to repeat them, passing on all the draws would take a tenth of the job.
    alone = [whole.file for whole in job.parts] == [part.file]
    return replace(findings, draws=(repeated_customers(findings),) * 2) if alone else findings
