"""The hierarchical Bayesian model of each customer's spend, in NumPyro.

A customer's latent spend is base + slope x discount + the period's effect + normal noise. Under the
smallest bill they spend nothing. They may also stay away, which a discount may make less likely.
The normal is truncated at the largest bill. A fitted share of its mass under 0 is truncated too, so
the model spans the censored normal and the truncated one. Every per-customer parameter is drawn
from a population distribution.

Given the population and the periods in which a customer spent, their base and slope are normal in
closed form. The sampler draws only their standardised distance from that, which is what makes it
mix quickly whether the noise is low or high.
"""

from typing import Any, NamedTuple

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.errors import requires_extra

with requires_extra("bayes"):
    import jax.numpy as jnp
    import numpyro
    from jax.scipy.special import erfc, expit
    from numpyro import distributions


class SpendHistories(NamedTuple):
    """The model's data. Spend and discounts are scaled to about 1, so priors suit any currency."""

    sums: Floats
    """Sums of 1, d, d^2, y, d*y and y^2 over the periods with spend, shape (6, customers).

    Here d is the discount and y the spend.
    """
    by_period: Floats
    """The terms 1, d and y, shape (3, customers, periods), or 0 periods without period effects."""
    customers: Ints
    """Each row's customer. `periods`, `discounts` and `zero` (no spend) are also by row."""
    periods: Ints
    discounts: Floats
    zero: Bools
    limits: tuple[float, float, float]
    """0, the smallest bill and the largest; or far out of range if the outcome is not a bill."""
    usual_discount: Floats
    """Each customer's mean discount when they had one, or 1 if they never did."""

    @classmethod
    def of(
        cls, customers: Ints, period: Ints, spend: Floats, discount: Floats, timed: bool
    ) -> SpendHistories:
        """Summarise an experiment's rows for the model.

        Args:
            customers: Each row's customer, numbered from 0.
            period: Each row's period, numbered from 0.
            spend: Each row's spend, divided by the mean bill.
            discount: Each row's discount, divided by the mean discount.
            timed: Whether each period gets an effect of its own.
        """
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
        """The parameters' starting values for a fit, on the unconstrained scale."""
        values = {"base": 0.7, "slope": 0.1, "correlation": 0.0, "away": -3.0, "noise": -1.0}
        values |= {"base_spread": -1.0, "slope_spread": -1.5, "noise_spread": -2.0, "redrawn": 0.0}
        values |= {"away_spread": -1.0, "lure": 0.0, "lure_spread": -2.0}
        shapes: dict[str, tuple[int, ...]] = {"draws": (5, len(self.usual_discount))}
        shapes |= {"periods": (self.by_period.shape[2] - 1,)} if self.by_period.shape[2] else {}
        scalars = {name: np.array(value) for name, value in values.items()}
        return scalars | {name: np.zeros(shape) for name, shape in shapes.items()}

    def of_customers(self, picked: Ints) -> SpendHistories:
        """The histories of the customers with these sorted numbers, renumbered from 0."""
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


def model(data: SpendHistories) -> None:
    """The NumPyro model. It records each customer's `rois`, and `effects` at their usual discount.

    The population's parameters are `base` (spend with no discount), `slope` (extra spend per unit
    of discount), `noise`, `away` (the log odds of not visiting) and `lure` (how far a unit of
    discount lowers those), each with a `_spread` between customers. `correlation` is that of base
    and slope, and `redrawn` is the share of the mass under 0 that is truncated.
    """
    normal, half = distributions.Normal, distributions.HalfNormal
    base = numpyro.sample("base", normal(0.5, 2))
    base_spread = numpyro.sample("base_spread", half(1))
    slope = numpyro.sample("slope", normal(0, 1))
    slope_spread = numpyro.sample("slope_spread", half(0.5))
    correlation = 2 * numpyro.sample("correlation", distributions.Beta(3, 3)) - 1
    noise = numpyro.sample("noise", distributions.LogNormal(-1, 1.5))
    noise_spread = numpyro.sample("noise_spread", half(0.5))
    away = numpyro.sample("away", normal(-2, 2))
    away_spread = numpyro.sample("away_spread", half(1))
    lure = numpyro.sample("lure", normal(0, 1))
    lure_spread = numpyro.sample("lure_spread", half(0.3))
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
        """The normal's mass that is left after truncation: under the smallest bill, and in all."""
        # This is most of the work, and single precision is enough for it.
        nothing, smallest, largest = (
            _below(((limit - mean) / spread).astype("float32")) for limit in data.limits
        )
        truncated = redrawn * nothing
        return jnp.maximum(smallest - truncated, 0), jnp.maximum(largest - truncated, 1e-7)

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

    # An offer raises the bill of those who come anyway, and adds the bills of the extra visits.
    comes, would_come = expit(lures * usual - aways), expit(-aways)
    brought = (comes - would_come) * billed(bases)
    numpyro.deterministic("rois", comes * slopes + brought / usual)
    numpyro.deterministic(
        "effects", comes * (billed(bases + slopes * usual) - billed(bases)) + brought
    )


def _below(z: Any) -> Any:
    """The standard normal's distribution function."""
    return erfc(-z * 0.5**0.5) / 2
