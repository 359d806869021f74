"""How a table is to be read, as the first pass shows: its features, formats, date and spells."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from churncore.errors import ChurncastError
from churncore.io.tables.parts import Part
from churncore.outcomes.schema import Feature, Schema, keyed_features
from churncore.parsing.profile import TableProfile, with_formats
from churncore.parsing.seen_ids import SeenIds
from churncore.parsing.text import as_text
from churncore.spells.task import JoinTask
from preprocessor.features.types import feature_kinds
from preprocessor.profiling.sample import Sample
from preprocessor.profiling.scan import PreprocessingJob, ScanResult

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Reading:
    """What is decided before a customer's rows are joined."""

    scan: ScanResult
    schema: Schema
    """With every usable column as a feature, since none has been screened yet."""
    unusable: dict[str, str]
    notes: list[str]
    task: JoinTask | None
    """None if there are no rows to join."""
    parts: list[Part]
    """The table, divided for the next pass."""


def decide_reading(scan: ScanResult, ids: SeenIds, job: PreprocessingJob) -> Reading:
    """Decide the features' kinds, the formats, the as-of date, and whether rows are joined."""
    profile, columns, part = replace(scan.profile, ids=ids), job.columns, job.first_part
    if profile.rows and not profile.kept:
        raise ChurncastError(f"data.where leaves out all {profile.rows:,} rows of {part.file}.")
    features, unusable = _candidate_features(scan, job)
    schema = Schema(
        columns=columns, features=features, log=job.source_log.log if job.source_log else None
    )
    schema = with_formats(schema, profile, part, columns.date_format, columns.decimal)
    schema, id_notes = with_placeholder_ids(schema, profile)
    schema, notes = schema.churn.dated(profile, part, columns.as_of)
    if (day := job.settings.split.out_of_time) and schema.as_of and day >= schema.as_of:
        raise ChurncastError(
            f"split.out_of_time is {day}. It must be before as_of, {schema.as_of}."
        )
    task = None
    if schema.churn.joins_rows(profile.ids.has_repeated):
        compared = [f.name for f in features if not _is_row_id(f, scan.sample)]
        task = JoinTask(schema, profile.rows, labelled=True, names=job.names, compared=compared)
    scan = ScanResult(profile, scan.sample)
    return Reading(scan, schema, unusable, id_notes + notes, task, job.divided())


def with_placeholder_ids(schema: Schema, profile: TableProfile) -> tuple[Schema, list[str]]:
    """Set `placeholder_ids`, with a note, if it is unset and some id holds too many rows."""
    found = profile.ids.placeholders(profile.kept)
    if schema.columns.placeholder_ids is not None or not found:
        return schema, []
    notes = [
        f"The id {text!r} has {profile.ids.commonest[text] / profile.kept:.1%} of the rows, so it "
        "is taken to stand for no customer. If it is one, set data.placeholder_ids: []."
        for text in found
    ]
    columns = schema.columns.model_copy(update={"placeholder_ids": found})
    return schema.model_copy(update={"columns": columns}), notes


def _is_row_id(feature: Feature, sample: Sample) -> bool:
    """Whether a column names each row, as an invoice number does. Its changes mean nothing."""
    cells = pa.chunked_array(as_text(rows.cells[feature.name]) for rows, _ in sample.pieces)
    if feature.kind == "number" and not pc.all(pc.utf8_is_digit(cells)).as_py():
        return False
    return bool(pc.count_distinct(cells).as_py() > _NEARLY_ALL * len(cells))


def _candidate_features(
    scan: ScanResult, job: PreprocessingJob
) -> tuple[list[Feature], dict[str, str]]:
    """Return the features before screening, and the reason for each unusable column."""
    columns, part = job.columns, job.first_part
    if job.warm_start is None:
        kinds, unusable = feature_kinds(
            scan.profile,
            scan.sample,
            job.candidates,
            part,
            columns.categorical,
            columns.features is not None,
        )
        return keyed_features(kinds.items()), unusable
    features = job.warm_start.table.without_snapshots().features
    for feature in features:
        if part.find(feature.name) not in job.candidates:
            raise ChurncastError(
                f"The warm_start model uses {feature.name!r}, which {part.file} lacks or the "
                "config leaves out."
            )
    by_column = {part.find(feature.name): feature for feature in features}
    renamed = [feature.model_copy(update={"name": name}) for name, feature in by_column.items()]
    unused = (name for name in job.candidates if name not in by_column)
    return renamed, dict.fromkeys(unused, "the warm_start model does not use it")
