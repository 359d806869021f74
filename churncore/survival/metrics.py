"""Metrics for survival predictions. They take plain arrays, so they can score any model."""

import numpy as np
from numpy.typing import ArrayLike

from churncore.arrays import Bools, Floats, Ints
from churncore.errors import ChurncastError
from churncore.survival.censoring import CensoringWeights


def concordance(
    duration: ArrayLike, event: ArrayLike, risk: ArrayLike, entry: ArrayLike | None = None
) -> float:
    """Compute Harrell's C-index: the share of comparable pairs that `risk` ranks correctly.

    In a pair, the customer who leaves first should have the higher risk, and equal risks count as
    half. A leaver is compared with everyone who was at risk then and outlasted them. That includes
    those censored at the same time, but not those who left at it.

    Args:
        duration: The time at which each customer left or was last seen, shape (customers,).
        event: 1 or true if the customer left, and 0 or false if they are censored.
        risk: A score for each customer, higher for those expected to leave sooner.
        entry: The time from which each customer was observed, for late entry. Each must be 0 or
            less than the duration. By default everyone is observed from 0.

    Returns:
        A value from 0 to 1, where 0.5 is chance, or NaN if no pair is comparable.

    Raises:
        ChurncastError: If the arrays differ in length, or have missing or invalid values.

    Examples:
        Of the three pairs, only that of the second and third customers is ranked wrongly.

        >>> round(concordance(duration=[1, 2, 3], event=[1, 1, 0], risk=[0.9, 0.2, 0.5]), 3)
        0.667
    """
    durations, events, entries = as_outcomes(duration, event, entry)
    ranks = np.unique(as_numbers(risk, "risk", len(durations)), return_inverse=True)[1]

    # Latest first, and at a tie the censored first: those who outlast a leaver are then a prefix.
    keys = 2 * np.unique(-durations, return_inverse=True)[1] + events
    order, counts = np.argsort(keys), np.bincount(keys)
    leavers = order[events[order]]
    outlasting = (np.cumsum(counts) - counts)[keys[leavers]]
    left_at, left_ranks = durations[leavers], ranks[leavers]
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
    """Compute the Brier score, the mean squared error of predicted survival, at each of `times`.

    Args:
        duration: The time at which each customer left or was last seen, shape (customers,).
        event: 1 or true if the customer left, and 0 or false if they are censored.
        survival: The predicted probability of still being a customer, shape (customers, times).
            With late entry, it is conditional on having stayed until `entry`.
        times: The times to score, in the unit of `duration`.
        entry: The time from which each customer was observed, for late entry. Each must be 0 or
            less than the duration. By default everyone is observed from 0.
        censor_time: The time up to which each customer's departure would have been seen, leavers
            included. If it is given, a time is scored on the customers whose `censor_time` is at
            least that time. Otherwise customers are weighted by the inverse of a Kaplan-Meier
            censoring curve (Graf et al. 1999).

    Returns:
        The scores, shape (times,), where lower is better. A time that nobody reaches scores NaN.

    Raises:
        ChurncastError: If the shapes do not match, or the arrays have missing or invalid values.

    Examples:
        At time 2 the first customer has left and the second has not, so the score is the mean of
        (0 - 0.2) ** 2 and (1 - 0.6) ** 2.

        >>> scores = brier_scores([1, 3], event=[1, 1], survival=[[0.2], [0.6]], times=[2])
        >>> scores.round(3).tolist()
        [0.1]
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
    # Published scores come from scikit-survival, so its treatment of ties is followed.
    weights = (
        CensoringWeights(durations - entries, events, as_scikit_survival=True)
        if known is None
        else None
    )
    longest = (durations - entries).max(initial=0) if not events.all() else np.inf

    def score(time: float, estimate: Floats) -> float:
        left = events & (durations <= time)
        scored = (entries < time) | (entries == 0)
        errors = np.where(left, estimate, 1 - estimate) ** 2
        if known is not None:
            scored &= known >= time
        elif weights:
            followed_for = time - entries if entries.any() else time
            scored &= (weights.curve(followed_for) > 0) & (followed_for <= longest)
            errors *= weights.between(0, followed_for)[1]
        return float(errors[scored].mean()) if scored.any() else float("nan")

    return np.array([score(time, predicted[:, index]) for index, time in enumerate(horizons)])


def integrated(scores: ArrayLike, times: ArrayLike) -> float:
    """Average a score over time by the trapezoid rule, as for the integrated Brier score.

    Args:
        scores: The score at each time, shape (times,). Times that scored NaN are skipped.
        times: The time of each score.

    Returns:
        The area under the scores divided by the range of the scored times. If only one time has a
        score, the result is that score, and if none has, it is NaN.

    Examples:
        The score averages 0.15 over the first 10 days and 0.2 over the next 10.

        >>> round(integrated(scores=[0.1, 0.2, 0.2], times=[10, 20, 30]), 3)
        0.175
    """
    order = np.argsort(times)
    values, horizons = np.asarray(scores, float)[order], np.asarray(times, float)[order]
    values, horizons = values[~np.isnan(values)], horizons[~np.isnan(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else float("nan")
    return float(np.trapezoid(values, horizons) / np.ptp(horizons))


def negative_log_likelihoods(labels: Floats, log_survival: Floats) -> Floats:
    """Compute each customer's loss, -sum(survival * log(1 - h) + failure * log(h)), for hazards h.

    Args:
        labels: The `[survival | failure]` labels, shape (customers, 2 * intervals).
        log_survival: Predicted log S at the intervals' upper edges, shape (customers, intervals).

    Returns:
        The losses, shape (customers,).
    """
    survived, failed = np.split(labels, 2, axis=1)
    log_stay = np.minimum(np.diff(log_survival.astype(float), axis=1, prepend=0), -1e-12)
    losses: Floats = -(survived * log_stay).sum(axis=1)
    # A row has one failure at most, so the slow logarithms are taken only there.
    rows, intervals = np.nonzero(failed)
    log_leave = np.log(-np.expm1(np.broadcast_to(log_stay, failed.shape)[rows, intervals]))
    return losses - np.bincount(rows, failed[rows, intervals] * log_leave, len(losses))


def _rank_score(ranks: Ints, prefixes: Ints, queries: Ints) -> float:
    """Count the `ranks[:prefixes[i]]` that are below `queries[i]`, summed over all i.

    A tie counts as half. This walks a wavelet matrix, one bit of the ranks at a time, so it takes
    O(n log n) in all.
    """
    ranks, queries = ranks.astype(np.int32), queries.astype(np.int32)
    first, last = np.zeros(len(prefixes), np.int32), prefixes.astype(np.int32)
    zeros_before = np.zeros(len(ranks) + 1, np.int32)
    below = 0
    for bit in reversed(range(int(max(ranks.max(initial=0), queries.max(initial=0))).bit_length())):
        zero = (ranks >> bit) & 1 == 0
        np.cumsum(zero, out=zeros_before[1:])
        high = (queries >> bit) & 1 == 1
        at_first, at_last = zeros_before.take(first), zeros_before.take(last)
        below += int(((at_last - at_first) * high).sum(dtype=np.int64))
        first = np.where(high, zeros_before[-1] + first - at_first, at_first)
        last = np.where(high, zeros_before[-1] + last - at_last, at_last)
        ranks = np.concatenate([ranks.compress(zero), ranks.compress(~zero)])
    return below + int((last - first).sum(dtype=np.int64)) / 2


def as_outcomes(
    duration: ArrayLike, event: ArrayLike, entry: ArrayLike | None
) -> tuple[Floats, Bools, Floats]:
    """Validate a user's durations, events and entries, and return them as arrays.

    An `entry` of None gives zeros. Invalid values raise `ChurncastError`.
    """
    durations = as_numbers(duration, "duration")
    events = as_flags(event, "event", len(durations))
    entries = (
        np.zeros_like(durations) if entry is None else as_numbers(entry, "entry", len(durations))
    )
    if ((entries > 0) & (entries >= durations)).any():
        raise ChurncastError("entry must be 0, or less than duration.")
    return durations, events, entries


def as_flags(values: ArrayLike, name: str, length: int | None = None) -> Bools:
    """Convert a user's values to booleans, as `as_numbers` does, refusing any but 0 and 1."""
    numbers = as_numbers(values, name, length)
    if not ((numbers == 0) | (numbers == 1)).all():
        raise ChurncastError(f"{name} must be 0 or 1, or false or true.")
    return np.asarray(numbers == 1)


def as_numbers(values: ArrayLike, name: str, length: int | None = None) -> Floats:
    """Convert a user's values to a one-dimensional float array.

    Args:
        values: The values to convert.
        name: The argument's name, for error messages.
        length: The number of values required, if any.

    Raises:
        ChurncastError: If the values are not numbers, have the wrong shape, or include NaN.
    """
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
