"""The hierarchical model of spend, in NumPyro.

A customer would spend base + slope x discount + the period's effect + noise. Under the smallest
bill they spend nothing. They may also stay away, and a discount may lure them in. An amount past
the largest bill is drawn again, and so is a fitted share of those under 0, which spans the censored
normal and the truncated one. All that is a customer's own comes from a population.

Given the population and the periods in which a customer spent, their base and slope are normal in
closed form. The sampler draws only their standardised distance from that, which is what makes it
mix quickly whether the noise is low or high.
"""

from typing import Any, NamedTuple

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.errors import extra

with extra("bayes"):
    import jax.numpy as jnp
    import numpyro
    from jax.scipy.special import erfc, expit
    from numpyro import distributions


class Histories(NamedTuple):
    """Spend and discounts in units of their own size, so that the priors suit any currency."""

    sums: Floats
    """Each customer's sums of 1, d, d d, y, d y and y y, over the periods in which they spent."""
    by_period: Floats
    """The terms of the sums of 1, d and y, with a column for each period, or none."""
    customers: Ints
    """One for each row, like the next three."""
    periods: Ints
    discounts: Floats
    zero: Bools
    limits: tuple[float, float, float]
    """Nothing, the smallest bill and the largest. For other outcomes they are far off."""
    usual_discount: Floats

    @classmethod
    def of(
        cls, customers: Ints, period: Ints, spend: Floats, discount: Floats, timed: bool
    ) -> "Histories":
        """From scaled rows, with customers numbered from 0. With `timed`, periods have effects."""
        size, amounts = customers.max() + 1, np.unique(spend[spend != 0])
        # An outcome of yes or no has no amounts, so its zeros are values like any other.
        zero = (spend == 0) & (len(amounts) > 1)
        who, y, d = customers[~zero], spend[~zero], discount[~zero]
        terms = np.ones_like(y), d, d * d, y, d * y, y * y
        by_period = np.zeros((3, size, (period.max() + 1) * timed))
        if timed:
            by_period[:, who, period[~zero]] = terms[0], d, y
        offers = np.bincount(customers, discount > 0)
        return cls(
            sums=np.array([np.bincount(who, term, size) for term in terms], float),
            by_period=by_period,
            customers=customers,
            periods=period,
            discounts=discount,
            zero=zero,
            limits=(0.0, amounts[0], amounts[-1])
            if len(amounts) > 2 and amounts[0] > 0
            else (-1e3, -1e3, 1e3),
            usual_discount=np.where(
                offers, np.bincount(customers, discount) / np.maximum(offers, 1), 1
            ),
        )

    @property
    def start(self) -> dict[str, Floats]:
        """Where a fit sets out from, on the unconstrained scale."""
        values = {"base": 0.7, "slope": 0.1, "correlation": 0.0, "away": -3.0, "noise": -1.0}
        values |= {"base_spread": -1.0, "slope_spread": -1.5, "noise_spread": -2.0, "redrawn": 0.0}
        values |= {"away_spread": -1.0, "lure": 0.0, "lure_spread": -2.0}
        shapes: dict[str, tuple[int, ...]] = {"draws": (5, len(self.usual_discount))}
        shapes |= {"periods": (self.by_period.shape[2] - 1,)} if self.by_period.shape[2] else {}
        return {name: np.array(value) for name, value in values.items()} | {
            n: np.zeros(s) for n, s in shapes.items()
        }

    def of_customers(self, picked: Ints) -> "Histories":
        """Those of some customers, given in order."""
        rows = np.isin(self.customers, picked)
        return self._replace(
            sums=self.sums[:, picked],
            by_period=self.by_period[:, picked],
            customers=np.searchsorted(picked, self.customers[rows]),
            periods=self.periods[rows],
            discounts=self.discounts[rows],
            zero=self.zero[rows],
            usual_discount=self.usual_discount[picked],
        )


def model(data: Histories) -> None:
    """The model. Its results are each customer's `rois`, and `effects` at their usual discount."""
    normal, half = distributions.Normal, distributions.HalfNormal
    base, base_spread = (
        numpyro.sample("base", normal(0.5, 2)),
        numpyro.sample("base_spread", half(1)),
    )
    slope, slope_spread = (
        numpyro.sample("slope", normal(0, 1)),
        numpyro.sample("slope_spread", half(0.5)),
    )
    correlation = 2 * numpyro.sample("correlation", distributions.Beta(3, 3)) - 1
    noise = numpyro.sample("noise", distributions.LogNormal(-1, 1.5))
    noise_spread = numpyro.sample("noise_spread", half(0.5))
    away, away_spread = (
        numpyro.sample("away", normal(-2, 2)),
        numpyro.sample("away_spread", half(1)),
    )
    lure, lure_spread = (
        numpyro.sample("lure", normal(0, 1)),
        numpyro.sample("lure_spread", half(0.3)),
    )
    redrawn = numpyro.sample("redrawn", distributions.Uniform())
    draws = numpyro.sample("draws", normal().expand([5, len(data.usual_discount)]).to_event(2))
    own_noise = noise * jnp.exp(noise_spread * draws[2])

    count, d, dd, y, dy, yy = data.sums
    shift = 0.0
    if periods := data.by_period.shape[2]:
        effects = numpyro.sample("periods", distributions.ZeroSumNormal(0.3, (periods,)))
        once, by_d, by_y = data.by_period @ effects
        y, dy, yy = y - once, dy - by_d, yy - 2 * by_y + data.by_period[0] @ effects**2
        shift = effects[data.periods]

    # The residuals from the population's line, and then the regression of them on two standard
    # normals u and v, where the base adds a u and the slope adds b u + c v.
    r, dr = y - base * count - slope * d, dy - base * d - slope * dd
    rr = yy - base * (y + r) - slope * (dy + dr)
    a, b, c = base_spread, correlation * slope_spread, jnp.sqrt(1 - correlation**2) * slope_spread
    weight = own_noise**-2
    first = jnp.sqrt(1 + weight * (a * a * count + 2 * a * b * d + b * b * dd))
    cross = weight * c * (a * d + b * dd) / first
    second = jnp.sqrt(1 + weight * c * c * dd - cross**2)
    pull_u = weight * (a * r + b * dr) / first
    pull_v = (weight * c * dr - cross * pull_u) / second
    fit = (pull_u**2 + pull_v**2 - weight * rr) / 2 - jnp.log(first * second)
    numpyro.factor("spent", jnp.sum(fit - count * jnp.log(own_noise)))

    v = (pull_v + draws[1]) / second
    u = (pull_u + draws[0] - cross * v) / first
    bases, slopes = base + a * u, slope + b * u + c * v
    aways, lures = away + away_spread * draws[3], lure + lure_spread * draws[4]
    who, usual = data.customers, data.usual_discount

    def shares(mean: Any, spread: Any) -> tuple[Any, Any]:
        """The mass that is not drawn again: that under the smallest bill, and all of it."""
        # This is most of the work, and single precision is enough for it.
        nothing, smallest, largest = (
            _below(((limit - mean) / spread).astype("float32")) for limit in data.limits
        )
        return jnp.maximum(smallest - redrawn * nothing, 0), jnp.maximum(
            largest - redrawn * nothing, 1e-7
        )

    short, kept = shares(bases[who] + slopes[who] * data.discounts + shift, own_noise[who])
    absent = expit((aways[who] - lures[who] * data.discounts).astype("float32").clip(-14, 14))
    chances = jnp.where(data.zero, absent * kept + (1 - absent) * short, 1 - absent) / kept
    numpyro.factor("limits", jnp.sum(jnp.log(chances), dtype=float))

    def billed(mean: Any) -> Any:
        short, kept = shares(mean, own_noise)
        low, high = (
            jnp.exp(normal().log_prob((limit - mean) / own_noise)) for limit in data.limits[1:]
        )
        return (mean * (kept - short) + own_noise * (low - high)) / kept

    # An offer raises the bill of those who come, and adds the usual bill of those whom it brings
    # in.
    comes, would_come = expit(lures * usual - aways), expit(-aways)
    brought = (comes - would_come) * billed(bases)
    numpyro.deterministic("rois", comes * slopes + brought / usual)
    numpyro.deterministic(
        "effects", comes * (billed(bases + slopes * usual) - billed(bases)) + brought
    )


def _below(z: Any) -> Any:
    """The standard normal's distribution function."""
    return erfc(-z * 0.5**0.5) / 2
