"""Features that are read directly from the columns of a table."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from churncore.artifacts.summary import Summary
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import (
    Input,
    Source,
    can_join,
    input_names,
    prediction_roles,
    profile_part,
)
from churncore.feature_sources.source import FeatureSource
from churncore.io.tables.join import joined
from churncore.io.tables.parts import Part
from churncore.io.tables.where import filtered, where_columns
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, STANDING, Schema
from churncore.parsing.profile import TableProfile, merge_profiles, with_formats
from churncore.parsing.seen_ids import SeenIds, settle_ids
from churncore.spells.pipeline import join_spells
from churncore.spells.spell_table import SpellTable
from churncore.spells.task import JoinTask

_ROWS_TO_SHOW_REPEATS = 20


class TableFeatures(FeatureSource):
    """Reads each row's features from its own columns. A customer's rows are joined into spells."""

    row_for_row = are_columns = True
    rows_repeat_customers = False

    def open(
        self,
        flow: Flow,
        source: Source,
        request: Request,
        folder: str | None = None,
        moments: Sequence[int | date] = (0,),
        labelled: bool = False,
    ) -> Input:
        table = flow.call(
            "Divide", divided_table, source, self.trained.without_snapshots(), request
        )
        table = self._joined(
            flow, with_profile(flow, table, request, folder), source, folder, labelled
        )
        return flow.call("Judge the ends", _with_notes, table, request)

    def reopen(self, flow: Flow, source: Source, summary: Summary, folder: str | None) -> Input:
        schema = summary.table
        if summary.ends_in_hindsight:
            schema = schema.with_outcome(scheduled_ends=False)
        ids = SeenIds(has_repeated=schema.joined is not None)
        table = flow.call("Divide", divided_table, source, schema.without_snapshots(), Request())
        table = flow.call("Recall", _with_counts, table, TableProfile(summary.rows_read, ids=ids))
        return self._joined(flow, table, source, folder, labelled=False)

    def row_keys(self, rows: Observations, positions: pa.Array) -> pa.Array:
        if STANDING not in rows.keys:
            return super().row_keys(rows, positions)
        times = (
            pa.array(one).cast(pa.string()) for one in (rows.entry, rows.duration, rows.censor_time)
        )
        return pc.binary_join_element_wise(rows.batch[ID], *times, " ")

    def _joined(
        self, flow: Flow, table: Input, source: Source, folder: str | None, labelled: bool
    ) -> Input:
        task = flow.call("Plan the spells", join_task, table, labelled)
        spells = join_spells(flow, flow.field(table, "parts"), task, folder)
        return flow.call("Take the spells", with_spells, spells, table)


def with_profile(flow: Flow, table: Input, request: Request, folder: str | None) -> Input:
    """Profile a table of features, and return it with its formats and as-of date decided."""
    parts, *reading = (flow.field(table, name) for name in ("parts", "schema", "is_one_part"))
    profile = flow.gather("Survey", profile_part, merge_profiles, parts, *reading, folder)
    ids = settle_ids(flow, flow.field(profile, "ids"))
    return flow.call("Decide formats", _with_formats, profile, ids, table, request)


def divided_table(source: Source, schema: Schema, request: Request) -> Input:
    """Join the customers' attributes to the table, and divide it into parts for the workers."""
    whole, columns, notes = joined(source.parts, source.attributes), schema.columns, []
    if absent := [n for n in where_columns(columns) if not whole[0].find(n)]:
        notes.append(f"{whole[0].file} has no column {absent[0]!r}, so data.where is not applied.")
    else:
        whole = filtered(whole, request.formats_for(columns))
    several_files = whole[0].file != whole[-1].file
    return Input(_pieces(whole, schema), schema, notes, whole[0], several_files, undivided=whole)


def _pieces(whole: list[Part], schema: Schema) -> list[Part]:
    return [piece for part in whole for piece in part.divided(input_names(schema, part))]


def _with_formats(profile: TableProfile, ids: SeenIds, table: Input, request: Request) -> Input:
    part, profile = table.first_part, replace(profile, ids=ids)
    schema = with_formats(table.schema, profile, part, request.date_format, request.decimal)
    schema, notes = schema.churn.dated(profile, part, request.as_of)
    if schema.as_of:
        notes.append(f"Predictions are as of {schema.as_of}.")
    notes, parts = [*table.notes, *notes], _pieces(table.undivided, schema) or table.parts
    return replace(
        table, parts=parts, schema=schema, notes=notes, decimal=request.decimal, profile=profile
    )


def _with_counts(table: Input, profile: TableProfile) -> Input:
    return replace(table, profile=profile)


def join_task(table: Input, labelled: bool) -> JoinTask | None:
    """Say how a profiled table's rows are joined, or return None if they need not be."""
    schema, part = table.schema, table.first_part
    if not schema.feature_source.row_for_row:
        require_roles(table)
    if not (can_join(schema, part) and schema.churn.joins_rows(table.profile.ids.has_repeated)):
        return None
    if labelled:  # Each row stays an episode of its own, so that any two models get the same ones.
        return JoinTask(schema, table.profile.rows, labelled)
    features = [feature.name for feature in schema.without_snapshots().features]
    current_only = not schema.without_snapshots().feature_source.row_for_row
    return JoinTask(schema, table.profile.rows, labelled, None, features, current_only)


def require_roles(table: Input) -> None:
    """Raise `ChurncastError` unless a table has its id and the columns that say who has left."""
    for name in prediction_roles(table.schema).values():
        table.first_part.require(name)


def with_spells(spells: SpellTable, table: Input) -> Input:
    """Return the input with its joined rows in place of its own."""
    profile, notes = spells.profile(table.profile, table.schema.columns), table.notes + spells.notes
    return replace(
        table, parts=spells.parts, first_part=spells.parts[0], profile=profile, notes=notes
    )


def _refuse_later_export(table: Input) -> None:
    """Stop if a table goes on past its as-of date, which would hide all that has happened since."""
    if day := table.schema.churn.later_export_day(table.profile):
        raise ChurncastError(
            f"{table.first_part.file} goes on to {day}, but as_of is still {table.schema.as_of}, "
            "the day of the export that the model was trained on. Customers who have left since "
            "would count as active.\n"
            "Set as_of to the day of this export, or remove it from the config."
        )


def _with_notes(table: Input, request: Request) -> Input:
    """Decide what future ends mean, and say what is assumed of any columns or rows that lack."""
    if request.as_of_is_from_training:
        _refuse_later_export(table)
    part, (schema, notes) = table.first_part, table.schema.churn.with_future_ends(table.profile)
    present = list(filter(part.find, schema.columns.outcome.columns.values()))
    for text in schema.churn.assumptions(present).values():
        notes.append(f"{part.file} has no column {text}.")
    is_single = not table.profile.ids.has_repeated and table.profile.rows >= _ROWS_TO_SHOW_REPEATS
    if schema.joined == "histories" and schema.as_of and is_single:
        notes.append(
            f"{part.file} has one row for each customer, and the training table had several. Give "
            "each customer's whole history, or they will seem newer than they are."
        )
    return replace(table, schema=schema, notes=[*table.notes, *notes])
