"""What goes into the joining of rows, and what comes out of it.

A row gives a stretch of service. A spell is a customer's unbroken service, however many rows it
takes. An episode is the part of a spell in which one row's features are in force.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats, Ints


class Status(IntEnum):
    """What a row says of its own end. Where two rows end on one day, the higher value decides."""

    UNKNOWN = 0
    PAUSED = 1
    """Its cause is in `data.not_churn`."""
    GAVE_A_CAUSE = 2
    LEFT = 3
    ACTIVE = 4


class Standing(IntEnum):
    """A row's place among its customer's rows, by which people are counted once."""

    CURRENT = 0
    """The last row of the customer's latest spell."""
    OTHER_SPELL = 1
    """The last row of another spell."""
    SUPERSEDED = 2
    DUPLICATE = 3


class Service(NamedTuple):
    """The stretch of service on each row, as dates or, for durations, as tenures."""

    start: Floats
    end: Floats
    """NaN where the service has no end yet."""
    status: Ints
    cause: Floats
    """A hash of why the row ended, or NaN."""
    observed_from: Floats
    """The row's own snapshot date or entry time, or NaN."""


class ServiceRows(NamedTuple):
    """All rows of some customers, in the order of the input."""

    service: Service
    customers: Ints
    """A code from 0 for each row's customer."""
    features: Ints
    """A hash of each row's features."""
    files: Ints
    """A hash of each row's file."""


class Episodes(NamedTuple):
    """Rows with their customer's spell in place of their own stretch of service."""

    start: Floats
    end: Floats
    status: Ints
    cause: Floats
    since: Floats
    """From when the row's features are in force, or NaN for the start of the spell."""
    until: Floats
    """When another row's features take over, or NaN if none do."""
    stop: Floats
    """When training stops following the row, or NaN if it follows it to the spell's end."""
    standing: Ints

    @classmethod
    def of_single_rows(cls, service: Service) -> Episodes:
        """Take each row as a customer's whole spell."""
        never = np.full(len(service.start), np.nan)
        return cls(*service, never, never, np.zeros(len(never), np.int8))

    @classmethod
    def marked(cls, marks: Mapping[str, np.ndarray], service: Service) -> Episodes:
        """Read the episodes that joining has left on some rows. Any other row stands alone."""
        alone = cls.of_single_rows(service)
        if not is_joined(marks):
            return alone
        joined = ~np.isnan(marks["start"])
        return cls(*(np.where(joined, marks[n], own) for n, own in alone._asdict().items()))


class JoinedRows(NamedTuple):
    """The result of joining the rows of some customers."""

    rows: Ints
    """For each episode, the index of its row. A row may give none, or several."""
    episodes: Episodes
    gaps: Ints
    """For each departure that a return follows, the time between the two."""


def is_joined(marks: Mapping[str, np.ndarray]) -> bool:
    """Whether some rows have been through the joining."""
    return "standing" in marks


def codes_of(values: np.ndarray) -> Ints:
    """Number the distinct values from 0."""
    return np.asarray(pa.array(values).dictionary_encode().indices, np.int64)


def is_first(groups: np.ndarray) -> Bools:
    """Return a mask of the first element of each run of equal values."""
    return np.append(True, groups[1:] != groups[:-1])[: len(groups)]


def is_last(groups: np.ndarray) -> Bools:
    """Return a mask of the last element of each run of equal values."""
    return np.append(groups[1:] != groups[:-1], True)[: len(groups)]


def repeats_previous(*columns: np.ndarray) -> Bools:
    """Return a mask of the rows that equal the row before them in every column."""
    return np.asarray(np.logical_and.reduce([~is_first(column) for column in columns]))


def of_next(values: np.ndarray, groups: np.ndarray) -> Floats:
    """Return the next element's value within each run of a group, and NaN for the run's last."""
    return np.where(is_last(groups), np.nan, np.roll(values, -1))


def causes_of_spells(service: Service, spell_of_row: Ints, ends: Floats) -> Floats:
    """Return each spell's cause: that of a row which ends with it, or NaN. `ends` is by spell."""
    closing = np.flatnonzero(~np.isnan(service.cause) & (service.end == ends[spell_of_row]))
    causes = np.full(len(ends), np.nan, np.float32)
    np.fmax.at(causes, spell_of_row[closing], service.cause[closing])
    return causes


def standings(spells: Ints, customers: Ints, has_started: Bools) -> Ints:
    """Return the standing of episodes that are sorted by customer, spell and time."""
    standing = np.where(is_last(spells), Standing.OTHER_SPELL, Standing.SUPERSEDED).astype(np.int8)
    closing = np.flatnonzero(is_last(spells) & has_started)
    standing[closing[is_last(customers[closing])]] = Standing.CURRENT
    return standing
