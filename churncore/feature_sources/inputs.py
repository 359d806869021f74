"""The table to be scored, as the user gave it (`Source`) and ready to be read (`Input`)."""

from collections.abc import Sequence
from dataclasses import dataclass

from churncore.config import DecimalMark
from churncore.console import progress
from churncore.execution.parallel import ordered_map
from churncore.io.tables.join import Lookup
from churncore.io.tables.parts import Part, Rows
from churncore.io.tables.reading import open_attributes, open_source
from churncore.outcomes.schema import Schema
from churncore.parsing.profile import TableProfile, merge_profiles, profile_rows


@dataclass(frozen=True)
class Source:
    """An opened table or transaction log, with the optional table of customer attributes."""

    parts: list[Part]
    attributes: Lookup | None = None

    @classmethod
    def at(
        cls, source: str, customers: str | None, schema: Schema, project: str | None
    ) -> "Source":
        """Open a source and its customer attributes.

        Args:
            source: The path or BigQuery name of the table or log.
            customers: The same for the attributes, or None.
            schema: The model's schema, which names the id column to join on.
            project: The Google Cloud project for BigQuery, if one is set.
        """
        return cls(
            open_source(source, project), open_attributes(customers, schema.columns.id, project)
        )


@dataclass(frozen=True)
class Input:
    """Rows of features to score, with the model's schema adapted to their formats and date."""

    parts: list[Part]
    schema: Schema
    notes: list[str]
    first_part: Part
    several_files: bool = False
    decimal: DecimalMark | None = None
    """The decimal mark that the user has set."""


def input_names(schema: Schema, part: Part, extra: Sequence[str] = ()) -> list[str]:
    """Return the columns to read for scoring: the features, `extra`, and any id and outcome.

    Raises:
        ChurncastError: If the part lacks one of the model's features.
    """
    features = [feature.name for feature in schema.features]
    for name in features:
        part.require(name)
    roles = filter(part.find, prediction_roles(schema).values())
    return list(dict.fromkeys([*roles, *features, *extra]))


def prediction_roles(schema: Schema) -> dict[str, str]:
    """Map each role that prediction reads, such as `id` or `start`, to its column's name."""
    settings = schema.columns.outcome
    roles = {"id": schema.columns.id} | settings.columns
    return {r: name for r, name in roles.items() if name and r not in settings.TRAINING_ROLES}


def profile_part(_: int, part: Part, schema: Schema) -> TableProfile:
    """Profile the columns of a part whose formats or dates must be known before it is scored.

    The unused first argument is the part's number, which `Flow.gather` passes.
    """
    settings = schema.columns.outcome
    numbers = [*settings.number_columns, *schema.feature_set.names("number")]
    dated = settings.date_columns
    if dated:  # A flag tells an end that has happened from one that is scheduled.
        dated = [*dated, *(settings.columns.get(role, "") for role in settings.STATUS_ROLES)]
    names = [
        name
        for name in input_names(schema, part)
        if name in dated or (name in numbers and part.holds_text(name))
    ]

    def profile_batch(rows: Rows) -> TableProfile:
        advance(len(rows), "")
        return profile_rows(rows, schema.columns, numbers)

    with progress("Reading", None, "rows") as advance:
        return merge_profiles(ordered_map(profile_batch, part.read(names) if names else ()))
