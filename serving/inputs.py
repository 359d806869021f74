"""How a table is read for a model, whatever way it was saved."""

from churncore.console import progress
from churncore.parallel import ordered_map
from churncore.request import Request
from churncore.schema import Schema
from churncore.survey import (
    Survey,
    latest_date,
    merge_surveys,
    survey_rows,
    time_columns,
    with_formats,
)
from churncore.tables.parts import Part, Rows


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
        if name and role not in ("entry", "observed_from")
    }


def survey_input(part: Part, schema: Schema) -> Survey:
    """Read those of a part's columns whose format the type does not settle."""
    columns = schema.columns
    numbers = [*time_columns(columns), *(f.name for f in schema.features if f.kind == "number")]
    dated = columns.subscriptions.columns.values() if columns.subscriptions else ()
    names = [
        name
        for name in input_names(schema, part)
        if name in dated or (name in numbers and part.holds_text(name))
    ]

    def look(rows: Rows) -> Survey:
        advance(len(rows), "")
        return survey_rows(rows, columns, numbers)

    with progress("Reading", None, "rows") as advance:
        return merge_surveys(ordered_map(look, part.read(names)))


def input_schema(survey: Survey, schema: Schema, part: Part, request: Request) -> Schema:
    """The model's schema, with the formats and the as-of date of this input."""
    schema = with_formats(schema, survey, part, request.date_format, request.decimal)
    if (outcome := schema.columns.subscriptions) is None:
        return schema
    as_of = request.as_of or latest_date(survey, schema.columns, part, at_least=outcome.as_of)
    return schema.with_dates(as_of=as_of)
