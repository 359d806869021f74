"""How far a fit of the customers' ROI can be trusted."""

from typing import Literal

from churncore.schema import Stored


class Agreement(Stored):
    """The approximation beside the exact sampler, on some of the customers."""

    customers: int
    gap: float
    """The mean distance between the two ROIs, in the exact one's standard deviations."""
    width_ratio: float

    @property
    def close(self) -> bool:
        """Whether the difference is too small to matter."""
        return self.gap < 0.25 and 0.85 < self.width_ratio < 1.15


class Diagnosis(Stored):
    """The sampler's figures are the worst over the customers and the population."""

    method: Literal["exact", "approximate"]
    converged: bool
    r_hat: float | None = None
    effective_draws: float | None = None
    divergences: int | None = None
    agreement: Agreement | None = None
    roi: float = 0
    roi_spread: float = 0
    """The population's mean ROI, and its standard deviation between customers."""
