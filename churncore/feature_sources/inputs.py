"""The table to be scored, as the user gave it (`Source`) and ready to be read (`Input`)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from churncore.config import DecimalMark
from churncore.console import progress
from churncore.errors import ChurncastError, suggestion
from churncore.execution.parallel import ordered_map
from churncore.io.databases.snapshots import copy_together
from churncore.io.tables.join import Lookup
from churncore.io.tables.parts import Part, Rows
from churncore.io.tables.reading import open_attributes, open_source
from churncore.outcomes.schema import Schema
from churncore.parsing.ids import id_text
from churncore.parsing.profile import TableProfile, merge_profiles, profile_rows
from churncore.parsing.seen_ids import SeenIds
from churncore.splits.id_hashing import hash_ids


@dataclass(frozen=True)
class Source:
    """An opened table or transaction log, with the optional table of customer attributes."""

    parts: list[Part]
    attributes: Lookup | None = None
    events: dict[str, list[Part]] = field(default_factory=dict)
    """The tables of events, by name."""

    @classmethod
    def at(
        cls,
        source: str,
        customers: str | None,
        schema: Schema,
        project: str | None,
        events: Mapping[str, str],
    ) -> Source:
        """Open a source and its customer attributes.

        Args:
            source: The path or BigQuery name of the table or log.
            customers: The same for the attributes, or None.
            schema: The model's schema, which names the id column to join on.
            project: The Google Cloud project for BigQuery, if one is set.
            events: Where each table of events is, by its name.
        """
        check_event_names(events, schema)
        copy_together([source, customers, *events.values()])
        return cls(
            open_source(source, project),
            open_attributes(customers, schema.columns.id, project),
            {name: open_source(path, project) for name, path in events.items()},
        )


def check_event_names(names: Iterable[str], schema: Schema) -> None:
    """Raise `ChurncastError` if a name is not that of one of the model's tables of events."""
    known = list(schema.history.columns.events)
    if unknown := [name for name in names if name not in known]:
        advice = suggestion(unknown[0], known) if known else "It was trained with none."
        raise ChurncastError(f"The model has no table of events {unknown[0]!r}. {advice}")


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
    profile: TableProfile = field(default_factory=TableProfile)
    undivided: list[Part] = field(default_factory=list)
    """What `parts` were divided from, if each pass should divide it anew. See `pieces_of`."""

    @property
    def is_one_part(self) -> bool:
        """Whether a single worker reads the whole table."""
        return len(self.parts) == 1


def input_names(schema: Schema, part: Part, extra: Sequence[str] = ()) -> list[str]:
    """Return the columns to read for scoring: the features, `extra`, and any id and outcome.

    Raises:
        ChurncastError: If the part lacks one of the model's features.
    """
    features = [feature.name for feature in schema.read_features]
    for name in features:
        part.require(name)
    roles = filter(part.find, schema.columns.roles.values())
    return list(dict.fromkeys([*roles, *features, *extra]))


def prediction_roles(schema: Schema) -> dict[str, str]:
    """Map each role that prediction needs, such as `id` or `start`, to its column's name."""
    columns = schema.columns
    optional = set(columns.outcome.TRAINING_ROLES) - ({"cause"} if columns.not_churn else set())
    return {role: name for role, name in columns.roles.items() if role not in optional}


def profile_part(
    index: int, part: Part, schema: Schema, is_only_part: bool = False, folder: str | None = None
) -> TableProfile:
    """Profile the columns of a part whose formats or dates must be known before it is scored."""
    settings = schema.columns.outcome
    numbers = [*schema.columns.number_columns, *schema.feature_set.names("number")]
    dated = settings.date_columns
    if dated:  # A flag tells an end that has happened from one that is scheduled.
        dated = [*dated, *settings.columns.values()]
    id_name = schema.columns.id if can_join(schema, part) else None
    names = [
        name
        for name in input_names(schema, part)
        if name in (*dated, id_name) or (name in numbers and part.holds_text(name))
    ]

    def profile_batch(rows: Rows) -> TableProfile:
        advance(len(rows), "")
        profile = profile_rows(rows, schema.columns, numbers)
        if id_name is None:
            return profile
        ids = id_text(rows.kept().cells[id_name])
        return replace(profile, ids=SeenIds.of(ids, hash_ids(ids, 0)))

    with progress("Reading", None, "rows") as advance:
        profile = merge_profiles(ordered_map(profile_batch, part.read(names) if names else ()))
    return profile.passed_on(index, folder, is_only_part)


def can_join(schema: Schema, part: Part) -> bool:
    """Whether a part has the id and the tenure, without which its rows cannot make spells."""
    settings = schema.columns.outcome
    needed = [schema.columns.id, *(settings.columns[role] for role in settings.TENURE_ROLES)]
    return schema.churn.joins_rows(ids_repeat=True) and all(n and part.find(n) for n in needed)
