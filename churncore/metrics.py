"""Scores for survival predictions, on plain arrays, so that they can judge any model."""

import numpy as np
from numpy.typing import ArrayLike

from churncore.arrays import Bools, Floats, Ints
from churncore.errors import ChurncastError
from churncore.kaplan_meier import censoring_curve


def concordance(
    duration: ArrayLike, event: ArrayLike, risk: ArrayLike, entry: ArrayLike | None = None
) -> float:
    """Harrell's C: of the pairs in which one is known to leave first, the share ranked rightly.

    The one who leaves first should have the higher risk, and equal risks count as half. A leaver is
    compared with everyone who was at risk then and outlasted them, which includes those last seen
    at that very time but not those who left at it. With no such pair the result is NaN.
    """
    durations, events, entries = as_outcomes(duration, event, entry)
    ranks = np.unique(as_numbers(risk, "risk", len(durations)), return_inverse=True)[1]
    left_at, left_ranks = durations[events], ranks[events]

    # Latest first, and at a tie the censored first: those who outlast a leaver are then a prefix.
    order = np.lexsort((events, -durations))
    keys = 2 * np.searchsorted(np.unique(-durations), -durations) + events
    outlasting = np.searchsorted(keys[order], keys[events])
    pairs, score = outlasting.sum(), _rank_score(ranks[order], outlasting, left_ranks)

    if (late := np.flatnonzero(entries > 0)).size:
        order = late[np.argsort(-entries[late])]
        not_entered = np.searchsorted(-entries[order], -left_at, "right")
        pairs -= not_entered.sum()
        score -= _rank_score(ranks[order], not_entered, left_ranks)
    return float(score / pairs) if pairs else float("nan")


def brier_scores(
    duration: ArrayLike,
    event: ArrayLike,
    survival: ArrayLike,
    times: ArrayLike,
    entry: ArrayLike | None = None,
    censor_time: ArrayLike | None = None,
) -> Floats:
    """The mean of (still a customer at t - predicted survival at t) squared, for each of `times`.

    `survival` has a row for each customer and a column for each time. With late entry it is the
    chance given that they stayed until `entry`. Where every customer's `censor_time` is known, a
    time is scored on those whose time has passed. Otherwise customers are weighted by the inverse
    of a Kaplan-Meier censoring curve (Graf et al. 1999). A time that nobody reaches scores NaN.
    """
    durations, events, entries = as_outcomes(duration, event, entry)
    horizons = as_numbers(times, "times")
    predicted = np.asarray(survival, float)
    if predicted.shape != (len(durations), len(horizons)):
        raise ChurncastError(
            f"survival has the shape {predicted.shape}. It needs a row for each customer and a "
            f"column for each time: {(len(durations), len(horizons))}."
        )
    if not ((predicted >= 0) & (predicted <= 1)).all():
        raise ChurncastError("survival must be between 0 and 1.")
    known = None if censor_time is None else as_numbers(censor_time, "censor_time", len(durations))
    if known is None:
        observed = censoring_curve(durations - entries, events)
        until_end = observed(durations - entries)

    def score(time: float, estimate: Floats) -> float:
        left = events & (durations <= time)
        scored = (entries < time) | (entries == 0)
        errors = np.where(left, estimate, 1 - estimate) ** 2
        if known is not None:
            scored &= known >= time
        else:
            until_time = observed(time - entries if entries.any() else time)
            scored &= (until_time > 0) & (time - entries <= observed_for)
            chance = np.where(left, until_end, np.where(durations > time, until_time, 0))
            errors = np.divide(errors, chance, out=np.zeros_like(errors), where=chance > 0)
        return float(errors[scored].mean()) if scored.any() else float("nan")

    observed_for = (durations - entries).max(initial=0) if not events.all() else np.inf
    return np.array([score(time, predicted[:, index]) for index, time in enumerate(horizons)])


def integrated(scores: ArrayLike, times: ArrayLike) -> float:
    """The mean of a score over time, by the trapezoid rule. Times that scored NaN are skipped."""
    values, horizons = np.asarray(scores, float), np.asarray(times, float)
    values, horizons = values[~np.isnan(values)], horizons[~np.isnan(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else float("nan")
    return float(np.trapezoid(values, horizons) / np.ptp(horizons))


def negative_log_likelihoods(labels: Floats, log_survival: Floats) -> Floats:
    """Each customer's -sum(survival * log(1 - h) + failure * log(h)), from log S on the grid."""
    survived, failed = np.split(labels, 2, axis=1)
    log_stay = np.minimum(np.diff(log_survival.astype(float), axis=1, prepend=0), -1e-12)
    return np.asarray(-(survived * log_stay + failed * np.log(-np.expm1(log_stay))).sum(axis=1))


def _rank_score(ranks: Ints, prefixes: Ints, queries: Ints) -> float:
    """Over all queries: how many of the first `prefix` ranks are below it, a tie counting half.

    This walks a wavelet matrix, a bit of the ranks at a time, so it takes O(n log n) in all.
    """
    ranks, queries = ranks.astype(np.int32), queries.astype(np.int32)
    first, last = np.zeros(len(prefixes), np.int32), prefixes.astype(np.int32)
    zeros_before = np.zeros(len(ranks) + 1, np.int32)
    below = 0
    for bit in reversed(range(int(max(ranks.max(initial=0), queries.max(initial=0))).bit_length())):
        zero = (ranks >> bit) & 1 == 0
        np.cumsum(zero, out=zeros_before[1:])
        high = (queries >> bit) & 1 == 1
        at_first, at_last = zeros_before[first], zeros_before[last]
        below += int(((at_last - at_first) * high).sum(dtype=np.int64))
        first = np.where(high, zeros_before[-1] + first - at_first, at_first)
        last = np.where(high, zeros_before[-1] + last - at_last, at_last)
        ranks = np.concatenate([ranks.compress(zero), ranks.compress(~zero)])
    return below + int((last - first).sum(dtype=np.int64)) / 2


def as_outcomes(
    duration: ArrayLike, event: ArrayLike, entry: ArrayLike | None
) -> tuple[Floats, Bools, Floats]:
    """A user's durations, events and entries."""
    durations = as_numbers(duration, "duration")
    events = as_flags(event, "event", len(durations))
    entries = (
        np.zeros_like(durations) if entry is None else as_numbers(entry, "entry", len(durations))
    )
    if ((entries > 0) & (entries >= durations)).any():
        raise ChurncastError("entry must be 0, or less than duration.")
    return durations, events, entries


def as_flags(values: ArrayLike, name: str, length: int | None = None) -> Bools:
    """A user's array, refused unless it is so many flags."""
    numbers = as_numbers(values, name, length)
    if not ((numbers == 0) | (numbers == 1)).all():
        raise ChurncastError(f"{name} must be 0 or 1, or false or true.")
    return np.asarray(numbers == 1)


def as_numbers(values: ArrayLike, name: str, length: int | None = None) -> Floats:
    """A user's array, refused unless it is so many numbers."""
    try:
        column = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise ChurncastError(f"{name} must be numbers: {error}.") from None
    if column.ndim != 1 or length not in (None, len(column)):
        wanted = "one dimension" if length is None else f"{length:,} values, like the others"
        raise ChurncastError(f"{name} has the shape {column.shape}. It needs {wanted}.")
    if missing := int(np.isnan(column).sum()):
        raise ChurncastError(f"{name} has {missing:,} missing values. Leave those rows out.")
    return column
