"""How a table is read for a model, whatever way it was saved."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from churncore.as_of import default_as_of
from churncore.config import DecimalMark
from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.flows import Flow
from churncore.future_ends import hindsight_note, term_ends_note
from churncore.parallel import ordered_map
from churncore.request import Request
from churncore.schema import Feature, Schema
from churncore.survey import (
    Survey,
    date_columns,
    merge_surveys,
    number_columns,
    start_days,
    survey_rows,
    with_formats,
)
from churncore.tables.joined import Lookup, joined
from churncore.tables.parts import Part, Rows
from churncore.tables.sources import open_attributes, open_source
from churncore.transactions.overlaps import overlap_notes
from churncore.transactions.shards import Dealt, deal, merge_dealt
from churncore.transactions.tables import Schedule, Taken, merge_taken, take_snapshots
from churncore.values.dates import date_of, day_of

_DAYS_OF_SLACK = 7


@dataclass(frozen=True)
class Source:
    """A table or a log, and its customers' attributes."""

    parts: list[Part]
    attributes: Lookup | None = None

    @classmethod
    def at(
        cls, source: str, customers: str | None, schema: Schema, project: str | None
    ) -> "Source":
        """The tables at these paths or in BigQuery."""
        return cls(
            open_source(source, project), open_attributes(customers, schema.columns.id, project)
        )


@dataclass(frozen=True)
class Input:
    """The rows to score, and the model's schema with their formats and their as-of date."""

    parts: list[Part]
    schema: Schema
    notes: list[str]
    first_part: Part
    several_files: bool = False
    decimal: DecimalMark | None = None


def input_names(schema: Schema, part: Part) -> list[str]:
    """The columns to read: every feature, and what the part has of the id and the outcome."""
    features = [feature.name for feature in schema.features]
    for name in features:
        part.require(name)
    return [*filter(part.find, prediction_roles(schema).values()), *features]


def prediction_roles(schema: Schema) -> dict[str, str]:
    """The columns that prediction reads besides the features, by role."""
    roles = {"id": schema.columns.id} | schema.columns.outcome.columns
    return {
        role: name
        for role, name in roles.items()
        if name and role not in ("entry", "observed_from", "censor_time")
    }


def absent_outcomes(schema: Schema, present: Collection[str]) -> dict[str, str]:
    """The outcome columns that an input lacks, each with what is assumed in its place.

    The keys are `tenure` and `status`. `present` names the columns that the input has.
    """
    roles = schema.columns.outcome.columns
    known = {role for role, name in roles.items() if name in present}
    absent = {}
    if not known & {"start", "duration"}:
        name = roles.get("start") or roles["duration"]
        absent["tenure"] = f"{name!r}, so every tenure is taken as 0"
    if not known & {"end", "event", "active"}:
        name = roles.get("end") or roles["event"]
        absent["status"] = f"{name!r}, so everyone is taken as active"
    return absent


def read_input(
    flow: Flow,
    source: Source,
    trained: Schema,
    request: Request,
    folder: str | None = None,
    moments: Sequence[int | date] = (0,),
) -> Input:
    """Find an input's formats. A log becomes snapshots, on dates or so many days before its end."""
    if trained.log:
        table = _snapshots(flow, source, trained, request, folder, moments)
    else:
        table = flow.call("Divide", _divided, source, trained)
    survey = flow.gather("Survey", _survey, merge_surveys, flow.field(table, "parts"), trained)
    return flow.call("Decide formats", _with_formats, survey, table, request)


def _divided(source: Source, trained: Schema) -> Input:
    whole = joined(source.parts, source.attributes)
    parts = [piece for part in whole for piece in part.divided(input_names(trained, part))]
    return Input(parts, trained, [], whole[0], whole[0].file != whole[-1].file)


def _divided_log(source: Source, log: Schema) -> Input:
    for name in log.names:
        source.parts[0].require(name)
    parts = [piece for part in source.parts for piece in part.divided(log.names)]
    return Input(parts, log, [], source.parts[0])


def with_numbers(table: Input, numbers: list[Feature]) -> Schema:
    """The input's schema, for reading other columns of numbers."""
    schema = table.schema.model_copy(update={"features": numbers})
    survey = merge_surveys(_survey(0, part, schema) for part in table.parts if numbers)
    return with_formats(schema, survey, table.first_part, schema.columns.date_format, table.decimal)


def _survey(_: int, part: Part, schema: Schema) -> Survey:
    """Read those of a part's columns whose format the type does not settle."""
    columns = schema.columns
    numbers = [*number_columns(columns), *(f.name for f in schema.features if f.kind == "number")]
    dated = (
        columns.subscriptions.columns.values() if columns.subscriptions else date_columns(columns)
    )
    names = [
        name
        for name in input_names(schema, part)
        if name in dated or (name in numbers and part.holds_text(name))
    ]

    def look(rows: Rows) -> Survey:
        advance(len(rows), "")
        return survey_rows(rows, columns, numbers)

    with progress("Reading", None, "rows") as advance:
        return merge_surveys(ordered_map(look, part.read(names) if names else ()))


def _with_formats(survey: Survey, table: Input, request: Request) -> Input:
    """The model's schema, with the formats and the as-of date of this input."""
    part = table.first_part
    schema = with_formats(table.schema, survey, part, request.date_format, request.decimal)
    notes: list[str] = []
    if not schema.columns.durations:
        as_of = request.as_of
        if as_of is None:
            as_of, notes = default_as_of(survey, schema.columns, part, at_least=schema.as_of)
        schema = schema.with_outcome(as_of=as_of)
    if (dates := schema.columns.subscriptions) and dates.scheduled_ends is None:
        doubts = hindsight_note(survey, schema.columns), term_ends_note(survey, schema.columns)
        if doubt := next(filter(None, doubts), None):
            schema, notes = schema.with_outcome(scheduled_ends=False), [*notes, doubt]
    return replace(
        table,
        schema=schema,
        notes=[*table.notes, *notes, *_assumptions(schema, part)],
        decimal=request.decimal,
    )


def _assumptions(schema: Schema, part: Part) -> Iterator[str]:
    """What is assumed about an input: its as-of date, and the meaning of absent columns."""
    if schema.columns.transactions:
        return
    present = list(filter(part.find, schema.columns.outcome.columns.values()))
    for text in absent_outcomes(schema, present).values():
        yield f"{part.file} has no column {text}."
    if schema.as_of:
        yield f"Predictions are as of {schema.as_of}."


def _snapshots(
    flow: Flow,
    source: Source,
    trained: Schema,
    request: Request,
    folder: str | None,
    moments: Sequence[int | date],
) -> Input:
    lines = flow.call("Divide the log", _divided_log, source, trained.log)
    parts = flow.field(lines, "parts")
    survey = flow.gather("Survey the log", _survey, merge_surveys, parts, trained.log)
    lines = flow.call("Decide the log's formats", _with_formats, survey, lines, request)
    reading = flow.field(lines, "schema"), flow.field(survey, "rows"), folder
    dealt = flow.gather("Deal by customer", deal, merge_dealt, parts, *reading)
    schedule = flow.call("Schedule", _schedule, dealt, survey, lines, moments)
    groups = flow.field(dealt, "groups")
    taken = flow.gather("Take snapshots", take_snapshots, merge_taken, groups, schedule, folder)
    known = schedule, survey, dealt, lines, source, trained
    return flow.call("Describe the snapshots", _of_snapshots, taken, *known)


def _schedule(
    dealt: Dealt, survey: Survey, lines: Input, moments: Sequence[int | date]
) -> Schedule:
    log, file = lines.schema, lines.first_part.file
    assert log.as_of is not None
    dealt.refuse_if_unusable(file, log.columns.max_bad_share, survey.rows)
    days = [day_of(at) if isinstance(at, date) else day_of(log.as_of) - at for at in moments]
    return Schedule(file, log, np.unique(days), day_of(log.as_of))


def _of_snapshots(
    taken: Taken,
    schedule: Schedule,
    survey: Survey,
    dealt: Dealt,
    lines: Input,
    source: Source,
    trained: Schema,
) -> Input:
    settings, file = schedule.log.transactions, schedule.file
    assert settings is not None
    assert settings.as_of is not None
    assert settings.observed_from is not None
    if not taken.parts:
        raise ChurncastError(
            f"{file}: nobody has a purchase in the {settings.lookback} days up to "
            f"{date_of(int(schedule.dates[-1]))}, so nobody is active. Check --as-of."
        )
    parts = joined(taken.parts, source.attributes)
    for feature in trained.features:
        if not parts[0].find(feature.name):
            raise ChurncastError(
                f"The model needs the customers' {feature.name!r}. Give a table that has it, with "
                "--customers."
            )
    notes = [f"Rows that are not used: {dealt.dropped}."] if dealt.dropped.counts else []
    notes = [*lines.notes, *notes, *overlap_notes(taken.counts)]
    days = start_days(survey, schedule.log.columns)
    if min(days) > day_of(settings.observed_from) + _DAYS_OF_SLACK:
        notes.append(
            f"{file} starts on {date_of(min(days))}, and the model's log on "
            f"{settings.observed_from}. Give each customer's whole history, or they will seem "
            "newer than they are."
        )
    if max(days) < day_of(settings.as_of) - _DAYS_OF_SLACK:
        notes.append(
            f"{file} ends on {date_of(max(days))}. If that is when it was taken, set --as-of."
        )
    return Input(parts, trained.model_copy(update={"log": schedule.log}), notes, parts[0])
