"""Convergence diagnostics for the Bayesian fit of the customers' ROI."""

from typing import Literal

from churncore.outcomes.schema import Stored


class Agreement(Stored):
    """How closely the variational fit matches NUTS, on a sample of the customers."""

    customers: int
    gap: float
    """The mean distance between the two posterior mean ROIs, in NUTS's standard deviations."""
    width_ratio: float
    """The variational fit's mean posterior standard deviation, divided by NUTS's."""

    @property
    def close(self) -> bool:
        """Whether the difference is too small to matter."""
        return self.gap < 0.25 and 0.85 < self.width_ratio < 1.15


class Diagnosis(Stored):
    """The diagnostics of a fit by NUTS ("exact") or variational inference ("approximate").

    `r_hat` and `effective_draws` are the worst over the customers' ROIs and the population's slope.
    """

    method: Literal["exact", "approximate"]
    converged: bool
    r_hat: float | None = None
    effective_draws: float | None = None
    divergences: int | None = None
    agreement: Agreement | None = None
    roi: float = 0
    """The population's mean ROI."""
    roi_spread: float = 0
    """The standard deviation of the ROI between customers."""
