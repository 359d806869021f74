"""A correction of hazard rates, fitted on validation data. Rates stay positive, so curves fall."""

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.schema import Stored

_SURE = 2.5  # standard errors
_FEWEST_EVENTS = 50
_SLOPES = (0.2, 5)


class Recalibration(Stored):
    """log rate becomes `slope` times itself, plus the interval's shift."""

    slope: float
    shifts: list[float]
    gain: float
    """What it took off a row's loss, on the half of the customers that it was not fitted on."""

    def applied(self, rates: Floats) -> Floats:
        """The corrected rates, with a column for each interval."""
        return np.asarray(np.exp(self.slope * np.log(rates) + self.shifts))


def recalibration_for(rates: Floats, labels: Floats, customers: Ints) -> Recalibration | None:
    """The correction of these rates, if it surely helps on customers that it was not fitted on.

    A rate is -log(1 - hazard). Only a level and a spread are fitted, since more would follow noise.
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
        """Each term's loss, and its derivative by the log of the rate."""
        centre, spread, stayed, left = terms
        rate = np.exp(np.clip(centre + level + slope * spread, -40, 5))
        hazard = -np.expm1(-rate)
        return stayed * rate - left * np.log(hazard), rate * (stayed + left - left / hazard)

    def fitted(terms: Floats) -> tuple[float, float]:
        def objective(point: Floats) -> tuple[float, Floats]:
            loss, slopes = losses(point[0], point[1], terms)
            return loss.mean(), np.array([slopes.mean(), (slopes * terms[1]).mean()])

        found = minimize(objective, [0, 1], jac=True, bounds=[(-10, 10), _SLOPES], tol=1e-8).x
        return float(found[0]), float(found[1])

    people = np.unique(customers, return_inverse=True)[1]
    half = np.random.default_rng(0).permutation(people.max() + 1)[people[rows]] % 2 == 0
    gains = losses(0, 1, terms)[0]
    for side in (half, ~half):
        gains[side] -= losses(*fitted(terms[:, ~side]), terms[:, side])[0]
    by_customer = np.bincount(people[rows], gains)
    if by_customer.sum() <= _SURE * by_customer.std() * np.sqrt(len(by_customer)):
        return None
    level, slope = fitted(terms)
    shifts = (level + (1 - slope) * centres).tolist()
    return Recalibration(slope=slope, shifts=shifts, gain=float(gains.sum() / len(rates)))
