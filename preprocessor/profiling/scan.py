"""The first pass over a table: a profile of all its rows, and a sample of the training split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.artifacts.manifest import Manifest, model_at
from churncore.config import Columns, Config, Settings
from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.events.opening import opened_log, with_layout
from churncore.events.shards import ShardFiles
from churncore.events.snapshots import OUTCOME
from churncore.execution.parallel import ordered_map
from churncore.io.tables.join import Lookup, joined
from churncore.io.tables.parts import Part, Rows, pieces_of
from churncore.io.tables.reading import open_attributes, open_source
from churncore.io.tables.spill import SpilledBatch
from churncore.io.tables.where import filtered
from churncore.outcomes.kinds import seams_of
from churncore.outcomes.observations import text_ids
from churncore.outcomes.schema import Schema
from churncore.parsing.flags import refuse_inverted_event
from churncore.parsing.profile import TableProfile, profile_rows
from churncore.parsing.seen_ids import SeenIds
from churncore.parsing.text import is_missing
from churncore.spells.task import JoinTask
from churncore.splits.id_hashing import hash_ids
from preprocessor.features.types import candidate_names, split_log_and_attribute_columns
from preprocessor.log_lookalikes import period_bound_columns
from preprocessor.profiling.sample import Sample


@dataclass(frozen=True)
class SourceLog:
    """What the summary needs to know of the transaction log behind a table of snapshots."""

    log: Schema
    rows: int
    shard_files: ShardFiles
    counts: dict[str, int]
    notes: tuple[str, ...]
    left_out: dict[str, str]
    churned: tuple[SpilledBatch, ...]


@dataclass(frozen=True)
class PreprocessingJob:
    """A table to preprocess and its settings, with what can be decided from its header alone."""

    columns: Columns
    settings: Settings
    parts: list[Part]
    candidates: list[str]
    """The names of the columns that may become features."""
    left_out: dict[str, str]
    """The reason that each other column is not a candidate, by name."""
    attributes: Lookup | None = None
    attribute_columns: Columns | None = None
    """For a log: the config's columns, with only customer attributes in its column lists."""
    source_log: SourceLog | None = None
    """For a table of snapshots: the log that they were taken from."""
    warm_start: Manifest | None = None
    """The manifest of the warm-start model, whose features and grid the records must have."""
    events: dict[str, list[Part]] = field(default_factory=dict)
    """The opened tables of `data.events`, by name."""
    also_sampled: Sequence[str] = ()
    """For a log: columns that are read only to check that it is one."""

    @classmethod
    def of(
        cls,
        parts: list[Part],
        columns: Columns,
        settings: Settings,
        attributes: Lookup | None = None,
    ) -> PreprocessingJob:
        """Build a job, checking the config's columns against the table's.

        Args:
            parts: The opened table or transaction log.
            columns: The roles of its columns.
            settings: The split, the time grid and the other settings.
            attributes: Customer attributes. They are joined to a table now, and to a log's
                snapshots later.

        Raises:
            ChurncastError: If a column is missing, or a setting does not suit this kind of input.
        """
        has_dates = columns.outcome.date_columns or columns.durations == OUTCOME
        if settings.split.out_of_time and not has_dates:
            raise ChurncastError(f"split.out_of_time needs dates, which data.{columns.kind} lacks.")
        if columns.transactions and settings.calibration.leaver_share:
            raise ChurncastError(
                "calibration.leaver_share is for a sampled table, and not for a log."
            )
        if columns.durations and not (columns.left_values or columns.active_values):
            refuse_inverted_event(
                columns.durations.event,
                "Set data.left_values to [0] if 0 marks those who have left, or else to [1].",
            )
        if (
            columns.periods
            and columns.periods.event
            and not (columns.left_values or columns.active_values)
        ):
            refuse_inverted_event(columns.periods.event, "Name it in data.periods.active instead.")
        attribute_columns = None
        if columns.transactions:
            columns, attribute_columns = split_log_and_attribute_columns(
                columns, parts[0], attributes
            )
        else:
            parts = joined(parts, attributes)
        candidates, left_out = candidate_names(columns, parts[0])
        if columns.transactions:
            columns = with_layout(columns, parts[0], candidates)
            parts = opened_log(parts, columns)
        else:
            parts = filtered(parts, columns)
        later = (name for part in parts for name in part.schema.names if not parts[0].find(name))
        left_out |= dict.fromkeys(later, f"{parts[0].file} does not have it")
        job = cls(columns, settings, parts, candidates, left_out, attributes, attribute_columns)
        if columns.transactions:
            job = replace(job, also_sampled=period_bound_columns(parts))
        for part in parts:
            for name in job.names:
                part.require(name)
        return job

    @classmethod
    def configured(cls, source: str, config: Config) -> PreprocessingJob:
        """Build the job for a config. `source` is its `data.source`, or its query's result."""
        data, project = config.data, config.cloud.project
        attributes = open_attributes(data.customers, data.id, project)
        job = cls.of(open_source(source, project), data.columns, config, attributes)
        if config.decision and seams_of(data.kind).feature_source.row_for_row:
            for name in config.decision.columns:  # Better now than after the training.
                job.first_part.require(name)
        job = job.with_events(
            {n: open_source(path, project) for n, path in data.event_sources.items()}
        )
        return replace(job, warm_start=model_at(config.warm_start)[1]) if config.warm_start else job

    def with_events(self, events: dict[str, list[Part]]) -> PreprocessingJob:
        """Return the job with its tables of events, once their named columns are seen to exist."""
        for name, parts in events.items():
            settings = self.columns.events[name]
            for column in filter(
                None, (settings.id or self.columns.id, settings.time, *settings.exclude)
            ):
                parts[0].require(column)
        return replace(self, events=events)

    @property
    def first_part(self) -> Part:
        """The table's first part, which defines its columns and is named in messages."""
        return self.parts[0]

    @property
    def names(self) -> list[str]:
        """The columns that the first pass reads."""
        names = [*self.columns.roles.values(), *self.candidates, *self.also_sampled]
        return list(dict.fromkeys(names))

    def divided(self) -> list[Part]:
        """Divide the table into the parts that workers read."""
        return pieces_of(self.parts, self.names)

    def ids(self, rows: Rows) -> pa.Array:
        """Return each row's customer id as text, or its position if there is no id column."""
        return text_ids(rows, self.columns.id, self.parts[0].file != self.parts[-1].file)


@dataclass(frozen=True)
class ScanResult:
    """The result of the first pass over some or all of a table."""

    profile: TableProfile = field(default_factory=TableProfile)
    sample: Sample = field(default_factory=Sample)

    @property
    def rows(self) -> int:
        """How many rows were read."""
        return self.profile.rows


def merge_scans(scans: Iterable[ScanResult]) -> ScanResult:
    """Merge the scan results of several batches or parts."""
    profile, sample = TableProfile(), Sample()
    for scan in scans:
        profile, sample = profile + scan.profile, sample + scan.sample
    return ScanResult(profile, sample.trimmed())


def scan_part(
    index: int, part: Part, job: PreprocessingJob, folder: str | None = None
) -> ScanResult:
    """Read a part once, to profile its rows and sample those of the training split."""
    maybe_numbers = [*job.columns.number_columns, *job.candidates]

    def scan_batch(rows: Rows) -> ScanResult:
        profile, kept = profile_rows(rows, job.columns, maybe_numbers), rows.kept()
        ids = job.ids(kept)
        id_hashes = hash_ids(ids, job.settings.seed)
        if job.columns.id and not job.source_log:
            profile = replace(profile, ids=SeenIds.of(ids, id_hashes))
        if job.columns.transactions:  # Rows with no customer would crowd the others out.
            id_hashes[np.asarray(is_missing(ids))] = np.inf
        advance(len(rows), "")
        return ScanResult(profile, _sample_of(kept, id_hashes, job))

    with progress("Reading", None, "rows") as advance:
        scan = merge_scans(ordered_map(scan_batch, part.read(job.names)))
    is_only_part = [whole.file for whole in job.parts] == [part.file]
    return replace(scan, profile=scan.profile.passed_on(index, folder, is_only_part))


def sample_episodes(_: int, part: Part, job: PreprocessingJob, task: JoinTask | None) -> ScanResult:
    """Count and sample a part's episodes, if its rows have been joined. Nothing is read if not."""

    def scan_batch(rows: Rows) -> ScanResult:
        joined = rows.take(np.flatnonzero(~np.isnan(rows.marks["start"])))
        id_hashes = hash_ids(job.ids(joined), job.settings.seed)
        return ScanResult(TableProfile(len(rows)), _sample_of(joined, id_hashes, job))

    derived = [n for n in part.schema.names if task and task.events and not job.first_part.find(n)]
    return merge_scans(ordered_map(scan_batch, part.read([*job.names, *derived]) if task else ()))


def _sample_of(rows: Rows, id_hashes: Floats, job: PreprocessingJob) -> Sample:
    """Return some rows as a sample that keeps only the training split."""
    split = job.settings.split
    # A customer has many rows in a log, and its test split is a date.
    is_log = job.columns.transactions or job.source_log
    return Sample(((rows, id_hashes),), 1 - split.validation - (0 if is_log else split.test))
