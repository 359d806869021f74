"""What a table of subscriptions means by its ends: future ones, and those that it lacks."""

from churncore.errors import ChurncastError
from churncore.outcomes.future_ends import hindsight_note, shares_known_ahead, term_ends_note
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Schema
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import TableProfile, end_days
from preprocessor.profiling.late_entry import days_since_records_begin


def with_future_ends(
    schema: Schema, profile: TableProfile, file: str
) -> tuple[Schema, list[str], bool]:
    """Decide how the model treats ends after the as-of date, from the profile of the spells.

    Returns:
        The schema, any notes, and whether the table was exported after its as-of date.
    """
    if (outcome := schema.columns.subscriptions) is None:
        return schema, [], False
    assert outcome.as_of is not None
    ends = end_days(profile, schema.columns)
    on_the_day = ends[day_of(outcome.as_of)]
    can_tell = outcome.active or outcome.grace
    if not can_tell and ends.total() == profile.kept and on_the_day >= max(10, profile.kept / 50):
        raise ChurncastError(
            f"{file}: everyone has an end, and {on_the_day:,} end on {outcome.as_of}, as if the "
            "active had been given the day of the export.\nName the column that tells them apart "
            "in data.subscriptions.active. If they did leave, set as_of to the day after."
        )
    if outcome.scheduled_ends is False:
        return schema, [], False
    if outcome.scheduled_ends is None:
        if note := hindsight_note(profile, schema.columns):
            return schema, [note], True
        # One customer's row cannot show what the column means, so the model remembers it.
        if note := term_ends_note(profile, schema.columns):
            return schema.with_outcome(scheduled_ends=False), [note], False
    known_ahead = shares_known_ahead(profile, schema.columns)
    return schema.model_copy(update={"known_ahead": known_ahead}), [], False


def with_late_entry(schema: Schema, sample: Observations) -> tuple[Schema, list[str]]:
    """Set `observed_from`, with a note, if the export seems to lack its earlier leavers."""
    outcome = schema.columns.subscriptions
    if outcome is None or outcome.observed_from is not None:
        return schema, []
    assert outcome.as_of is not None
    if (days_ago := days_since_records_begin(sample.where(sample.closes_spell))) is None:
        return schema, []
    last_day = day_of(outcome.as_of) - outcome.days_unknown
    first_end = last_day - days_ago
    first_start = date_of(last_day - float(sample.censor_time.max()))
    note = (
        f"Starts go back to {first_start}, but ends only to {date_of(first_end)}, although later "
        "rates imply many before. The export seems to lack earlier leavers, so observed_from is "
        f"set to {date_of(first_end)}. If nobody is missing, set it to the first start."
    )
    return schema.with_outcome(observed_from=date_of(first_end)), [note]
