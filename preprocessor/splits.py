"""Which customers are for training, validation and test."""

import zlib
from datetime import date

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats, Ints
from churncore.config import Split, Subscriptions
from churncore.faults import Faults
from churncore.observations import Observations

TRAIN, VALIDATION, TEST = range(3)


def draws(ids: pa.Array, seed: int) -> Floats:
    """A number in [0, 1) for each customer, which depends on nothing but their id and the seed."""
    encoded = ids.cast(pa.binary()).to_numpy(zero_copy_only=False)
    state = np.fromiter(map(zlib.crc32, encoded), np.uint64, len(ids)) | np.uint64(seed << 32)
    # A checksum of similar ids is far from random, so SplitMix64's finaliser stirs it.
    state += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return ((state ^ (state >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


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
