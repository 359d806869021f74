"""The logistic regression that serves as a baseline, and the encoding of its inputs.

Scikit-learn gives the same results, but importing it would add over a second to every evaluation.
"""

from dataclasses import dataclass

import numpy as np

from churncore.arrays import Bools, Floats, Ints

# The central 95% of a normal variable spans 3.92 deviations, whatever its outliers do.
_CENTRAL_RANGE, _DEVIATIONS_IN_IT = (0.025, 0.975), 3.92
_CLIPPED_AT = 3


@dataclass(frozen=True)
class LinearEncoding:
    """Numbers as clipped, robust z-scores and missing flags, and categories as one-hot columns."""

    medians: Floats
    deviations: Floats
    flagged: Ints
    """The indices of the numbers that were ever missing."""
    categories: Ints
    """For each one-hot column, the index of its category."""
    codes: Ints
    """For each one-hot column, the code that it stands for."""

    @classmethod
    def of(cls, numbers: Floats, codes: Ints) -> LinearEncoding:
        """Fit the encoding on matrices of shapes (rows, numbers) and (rows, categories)."""
        is_missing = np.isnan(numbers)
        given = np.where(is_missing.all(axis=0), 0, numbers)
        quantiles = [np.nanquantile(column, [0.5, *_CENTRAL_RANGE]) for column in given.T]
        medians, low, high = np.array(quantiles, np.float32).reshape(-1, 3).T
        deviations = np.where(high > low, high - low, 1) / np.float32(_DEVIATIONS_IN_IT)
        seen = [(index, code) for index, own in enumerate(codes.T) for code in np.unique(own)]
        categories, seen_codes = np.array(seen, int).reshape(-1, 2).T
        flagged = np.flatnonzero(is_missing.any(axis=0))
        return cls(medians, deviations, flagged, categories, seen_codes)

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.medians) + len(self.flagged) + len(self.codes)

    def encoded(self, numbers: Floats, codes: Ints) -> Floats:
        """Encode some rows as float32, shape (rows, `width`). A missing number is at the median."""
        scores = np.clip((numbers - self.medians) / self.deviations, -_CLIPPED_AT, _CLIPPED_AT)
        flags, one_hot = np.isnan(numbers[:, self.flagged]), codes[:, self.categories] == self.codes
        return np.hstack([np.nan_to_num(scores), flags, one_hot], dtype=np.float32)


def logistic_coefficients(inputs: Floats, outcome: Bools, weight: Floats, l2: float) -> Floats:
    """Fit a logistic regression with an intercept, which is neither penalised nor returned.

    Args:
        inputs: Shape (examples, columns).
        outcome: Whether each example churned, shape (examples,).
        weight: Each example's weight in the summed log loss, shape (examples,).
        l2: The penalty is half of this times the sum of the squared coefficients.

    Returns:
        Coefficients, shape (columns,).
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    shares, penalty = weight / weight.sum(), l2 / weight.sum()

    def objective(point: Floats) -> tuple[float, Floats]:
        coefficients, intercept = point[:-1], point[-1]
        logits = inputs @ coefficients.astype(inputs.dtype) + intercept
        loss = shares @ (np.logaddexp(0, logits) - outcome * logits)
        errors = shares * (expit(logits) - outcome)
        gradient = errors.astype(inputs.dtype) @ inputs + penalty * coefficients
        return loss + penalty / 2 * coefficients @ coefficients, np.append(gradient, errors.sum())

    start, options = np.zeros(inputs.shape[1] + 1), {"maxiter": 500, "gtol": 1e-3, "ftol": 0}
    return np.asarray(
        minimize(objective, start, method="L-BFGS-B", jac=True, options=options).x[:-1]
    )
