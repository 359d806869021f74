"""Features that are read directly from the columns of a table."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from churncore.artifacts.manifest import Summary
from churncore.config.request import Request
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Input, Source, input_names, profile_part
from churncore.feature_sources.source import FeatureSource
from churncore.io.tables.join import joined
from churncore.outcomes.schema import Schema
from churncore.parsing.profile import TableProfile, merge_profiles, with_formats


class TableFeatures(FeatureSource):
    """Reads each row's features from its own columns, and takes them as constant over time."""

    row_for_row = True
    rows_repeat_customers = False

    def open(
        self,
        flow: Flow,
        source: Source,
        request: Request,
        folder: str | None = None,
        moments: Sequence[int | date] = (0,),
    ) -> Input:
        return with_profile(flow, flow.call("Divide", _divided, source, self.trained), request)

    def reopen(self, flow: Flow, source: Source, summary: Summary, folder: str | None) -> Input:
        schema = summary.table
        if summary.ends_in_hindsight:
            schema = schema.with_outcome(scheduled_ends=False)
        return flow.call("Divide", _divided, source, schema)


def with_profile(flow: Flow, table: Input, request: Request) -> Input:
    """Profile a table of features, and return it with its formats and as-of date decided."""
    parts, schema = flow.field(table, "parts"), flow.field(table, "schema")
    profile = flow.gather("Survey", profile_part, merge_profiles, parts, schema)
    return flow.call("Decide formats", _with_formats, profile, table, request)


def _divided(source: Source, schema: Schema) -> Input:
    """Join the customers' attributes to the table, and divide it into parts for the workers."""
    whole = joined(source.parts, source.attributes)
    parts = [piece for part in whole for piece in part.divided(input_names(schema, part))]
    several_files = whole[0].file != whole[-1].file
    return Input(parts, schema, [], whole[0], several_files)


def _with_formats(profile: TableProfile, table: Input, request: Request) -> Input:
    part = table.first_part
    schema = with_formats(table.schema, profile, part, request.date_format, request.decimal)
    schema, notes = schema.churn.dated(profile, part, request.as_of)
    present = list(filter(part.find, schema.columns.outcome.columns.values()))
    for text in schema.churn.assumptions(present).values():
        notes.append(f"{part.file} has no column {text}.")
    if schema.as_of:
        notes.append(f"Predictions are as of {schema.as_of}.")
    return replace(table, schema=schema, notes=[*table.notes, *notes], decimal=request.decimal)
