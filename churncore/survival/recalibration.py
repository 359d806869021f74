"""Corrections to predicted hazards, fitted on held-out rows.

A rate here is -log(1 - hazard). Corrected rates stay positive, so survival curves never rise.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.outcomes.schema import Stored

_MIN_Z_SCORE = 2.5  # standard errors
_FEWEST_EVENTS = 50
_SLOPES = (0.2, 5)
_SHIFTS = np.linspace(-2, 2, 17)
_MOST_STAYERS_SHIFT = 0.05

Total = Callable[[Floats], Floats]


class Recalibration(Stored):
    """A correction of rates: log(rate) becomes `slope` * log(rate) plus the interval's shift."""

    slope: float
    shifts: list[float]
    gain: float
    """The mean reduction in a row's loss, cross-validated on two halves of the customers."""

    def applied(self, rates: Floats) -> Floats:
        """Return the corrected `rates`, shape (rows, intervals)."""
        return np.asarray(np.exp(self.slope * np.log(rates) + self.shifts))


def recalibration_for(rates: Floats, labels: Floats, customers: Ints) -> Recalibration | None:
    """Fit a correction of predicted rates, if it significantly helps on held-out customers.

    Only an overall level and a slope are fitted, since more parameters would follow noise.

    Args:
        rates: The predicted -log(1 - hazard), shape (rows, intervals).
        labels: The `[survival | failure]` labels, shape (rows, 2 * intervals).
        customers: Each row's customer, so that cross-validation keeps a customer's rows together.

    Returns:
        The correction, or None if there are too few events or the gain could be chance.
    """
    survived, failed = np.split(labels, 2, axis=1)
    if np.count_nonzero(failed) < _FEWEST_EVENTS:
        return None
    from scipy.optimize import minimize

    logs = np.log(rates)
    centres = logs.mean(axis=0)
    rows, intervals = np.nonzero(survived + failed)
    terms = np.stack(
        [centres[intervals], *(v[rows, intervals] for v in (logs - centres, survived, failed))]
    )

    def losses(level: float, slope: float, terms: Floats) -> tuple[Floats, Floats]:
        """Return each (row, interval) term's loss, and its derivative by the log of the rate."""
        centre, spread, stayed, left = terms
        rate = np.exp(np.clip(centre + level + slope * spread, -40, 5))
        hazard = -np.expm1(-rate)
        return stayed * rate - left * np.log(hazard), rate * (stayed + left - left / hazard)

    def fitted(terms: Floats) -> tuple[float, float]:
        def objective(point: Floats) -> tuple[float, Floats]:
            loss, slopes = losses(point[0], point[1], terms)
            return float(loss.mean()), np.array([slopes.mean(), (slopes * terms[1]).mean()])

        found = minimize(objective, [0, 1], jac=True, bounds=[(-10, 10), _SLOPES], tol=1e-8).x
        return float(found[0]), float(found[1])

    people = np.unique(customers, return_inverse=True)[1]
    half = np.random.default_rng(0).permutation(people.max() + 1)[people[rows]] % 2 == 0
    gains = losses(0, 1, terms)[0]
    for side in (half, ~half):
        gains[side] -= losses(*fitted(terms[:, ~side]), terms[:, side])[0]
    by_customer = np.bincount(people[rows], gains)
    if by_customer.sum() <= _MIN_Z_SCORE * by_customer.std() * np.sqrt(len(by_customer)):
        return None
    level, slope = fitted(terms)
    shifts = (level + (1 - slope) * centres).tolist()
    return Recalibration(slope=slope, shifts=shifts, gain=float(gains.sum() / len(rates)))


@dataclass(frozen=True)
class OutOfFold:
    """Out-of-fold predictions: rows scored by an ensemble member that was not trained on them.

    The matrices have the shape (rows, intervals).
    """

    logits: Floats
    """The hazard logits from the member that was not trained on the row."""
    mean_hazards: Floats
    """The hazards averaged over all members, the rest of which were trained on the row."""
    at_risk: Floats
    """The row's exposure in each interval: its survival label plus its failure label."""
    stayed: Bools
    """Whether the row has no event, shape (rows,)."""


def level_shift(unseen: OutOfFold, events: float, rows: int, total: Total = np.asarray) -> float:
    """Return the logit shift at which out-of-fold predictions match the table's rate of events.

    The out-of-fold rows may be only a sample of the table, which can be riskier or safer by chance.
    The shift is then shrunk, by weighing that sampling error against the error of the table's own
    count of events.

    Args:
        unseen: This worker's out-of-fold predictions.
        events: The number of events in the training table.
        rows: The number of rows in the training table.
        total: A function that sums an array over the workers.
    """
    from scipy.special import expit

    logits, at_risk = unseen.logits, unseen.at_risk
    hazards = expit(logits)
    by_row = (at_risk * hazards).sum(axis=1)
    sums = [len(by_row), by_row.sum(), by_row @ by_row, (at_risk * hazards * (1 - hazards)).sum()]
    count, mass, squares, variance = total(np.array(sums))
    if not (events and variance):
        return 0.0
    expected = total(np.array([(at_risk * expit(logits + shift)).sum() for shift in _SHIFTS]))
    share = count / rows
    shift = np.interp(np.log(events * share), np.log(expected), _SHIFTS)
    sampling = (squares - mass**2 / count) * abs(1 - share)
    return float(shift * share * variance / (share * variance + sampling))


def stayers_shift(unseen: OutOfFold, total: Total = np.asarray) -> float:
    """Return a logit shift, from 0 to 0.05, for a model's optimism about its own customers.

    A model has learnt that the active customers in its training data stayed, so it scores them
    below new customers who are just like them. It cannot tell the two groups apart, so the shift is
    half of that gap in log hazard, which shares the error between them.

    Args:
        unseen: This worker's out-of-fold predictions.
        total: A function that sums an array over the workers.
    """
    from scipy.special import expit

    at_risk = unseen.at_risk * unseen.stayed[:, None]
    sums = [(at_risk * hazards).sum() for hazards in (expit(unseen.logits), unseen.mean_hazards)]
    as_new, as_trained = total(np.array(sums))
    if not (as_new and as_trained):
        return 0.0
    return float(np.clip(np.log(as_new / as_trained) / 2, 0, _MOST_STAYERS_SHIFT))
