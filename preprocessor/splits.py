"""Which customers are for training, validation and test."""

from datetime import date

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.config import Split, Subscriptions
from churncore.faults import Faults
from churncore.observations import Observations
from churncore.schema import Schema

TRAIN, VALIDATION, TEST = range(3)


def split_of(draw: Floats, split: Split) -> Ints:
    """Each customer's split. The test split does not depend on the validation share."""
    return (draw >= 1 - split.test - split.validation).astype(np.int8) + (draw >= 1 - split.test)


def cut_at(
    day: date, outcome: Subscriptions, observations: Observations, splits: Ints, faults: Faults
) -> Observations:
    """Test customers as observed only after `day`, and the others as they were known on it."""
    assert outcome.as_of is not None
    then = observations.censor_time - (outcome.as_of - day).days
    tested = splits == TEST
    entry = np.where(tested, np.maximum(observations.entry, then), observations.entry)
    duration = np.where(tested, observations.duration, np.minimum(observations.duration, then))
    unseen = (duration < 0) | ((entry >= duration) & (entry > 0))
    unseen |= tested & (observations.duration <= then)
    faults.add(unseen, "outside its split's period", outcome.start)
    return observations.replaced(
        entry=entry,
        duration=duration,
        event=observations.event & (duration == observations.duration),
        censor_time=np.where(tested, observations.censor_time, then),
    )


def by_date(
    day: date, schema: Schema, snapshots: Observations, splits: Ints
) -> dict[str, Observations]:
    """A log's snapshots as they were known on `day`, the later ones to test, and all to refit."""
    assert schema.as_of is not None
    then = snapshots.censor_time - (schema.as_of - day).days
    known = snapshots.replaced(
        duration=np.minimum(snapshots.duration, then),
        event=snapshots.event & (snapshots.duration <= then),
        censor_time=then,
    )
    return {
        "train": known.where((then > 0) & (splits == TRAIN)),
        "validation": known.where((then > 0) & (splits == VALIDATION)),
        "test": snapshots.where((then <= 0) & (snapshots.censor_time >= schema.windows[0])),
        "refit": snapshots,
    }
