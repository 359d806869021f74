"""Estimating each customer's ROI from their own history of discounts and spend."""

from dataclasses import dataclass

import numpy as np

from churncast.promotions.bayesian.diagnosis import Agreement, Diagnosis
from churncast.promotions.bayesian.inference import Values, approximate, sample
from churncast.promotions.bayesian.spend_model import SpendHistories, model
from churncore.arrays import Floats, Ints
from churncore.errors import ChurncastError, requires_extra

with requires_extra("bayes"):
    import jax
    from numpyro import diagnostics

MOST_EXACT_ROWS, MOST_CELLS = 15_000, 50_000_000
_CHECKED, _ENOUGH, _SETTLED, _NINETY = 200, 20_000, 0.05, 1.6449


@dataclass(frozen=True)
class Returns:
    """Posterior estimates in the data's own units. Each array has the shape (customers,)."""

    roi: Floats
    """The posterior mean extra spend per unit of discount. `low` to `high` is its 90% interval."""
    low: Floats
    high: Floats
    effect: Floats
    """The expected extra spend per period at the usual discount, counting periods with no spend."""
    discount: Floats
    """The customer's usual (mean) discount, or the overall mean if they never had one."""
    diagnosis: Diagnosis


def customer_returns(
    customers: Ints,
    period: Ints,
    spend: Floats,
    discount: Floats,
    seed: int = 0,
    exact: bool | None = None,
    checked: bool = True,
) -> Returns:
    """Fit the hierarchical spend model, and summarise each customer's posterior.

    Args:
        customers: Each row's customer, numbered from 0, shape (rows,).
        period: Each row's period, numbered from 0, shape (rows,).
        spend: Each row's outcome, shape (rows,).
        discount: Each row's discount, or 0 for none, shape (rows,).
        seed: The random seed.
        exact: True for NUTS and false for variational inference. By default NUTS is used for up to
            `MOST_EXACT_ROWS` rows.
        checked: Whether to check a variational fit against NUTS on a sample of the customers.

    Returns:
        The estimates. A customer who never had a discount gets the population's ROI and interval.

    Raises:
        ChurncastError: Customers times periods exceeds `MOST_CELLS`.
    """
    if (cells := (int(customers.max()) + 1) * (int(period.max()) + 1)) > MOST_CELLS:
        raise ChurncastError(
            f"Customers times periods is {cells:,}. The limit is {MOST_CELLS:,}. Use longer "
            "periods."
        )
    money, offer = float(np.abs(spend[spend != 0]).mean()), float(discount[discount > 0].mean())
    # Where everyone gets the offer in the same periods, it cannot be told from their effects.
    by_period = np.bincount(period, discount) / np.maximum(np.bincount(period), 1)
    timed = bool((discount - by_period[period]).var() > discount.var() / 4)
    data = SpendHistories.of(customers, period, spend / money, discount / offer, timed)
    if exact is None:
        exact = len(spend) <= MOST_EXACT_ROWS
    with jax.enable_x64():
        if exact:
            draws, diagnosis = _sampled(data, seed)
            low, high = np.quantile(draws["rois"].astype(float), [0.05, 0.95], axis=0)
        else:
            draws, diagnosis = _approximated(data, seed, checked)
            spread = _NINETY * draws["rois"].std(axis=0, dtype=float)
            low, high = (
                draws["rois"].mean(axis=0, dtype=float) + sign * spread for sign in (-1, 1)
            )

    roi, never = draws["rois"].mean(axis=0, dtype=float), np.bincount(customers, discount) == 0
    population = draws["rois"][:, ~never][:, :_ENOUGH].astype(float)
    roi[never], (low[never], high[never]) = population.mean(), np.quantile(population, [0.05, 0.95])
    scale = money / offer
    figures = {
        "roi": float(population.mean()) * scale,
        "roi_spread": float(population.std()) * scale,
    }
    return Returns(
        roi * scale,
        low * scale,
        high * scale,
        effect=money * draws["effects"].mean(axis=0, dtype=float),
        discount=offer * data.usual_discount,
        diagnosis=diagnosis.model_copy(update=figures),
    )


def _sampled(data: SpendHistories, seed: int) -> tuple[Values, Diagnosis]:
    chains, divergent = sample(model, data, data.start, {}, seed)
    watched = np.dstack([chains[name] for name in ("rois", "slope", "slope_spread")])
    r_hat = float(diagnostics.split_gelman_rubin(watched).max())
    effective = float(diagnostics.effective_sample_size(watched).min())
    diagnosis = Diagnosis(
        method="exact",
        converged=r_hat < 1.05 and effective >= 50 and divergent <= 0.01 * chains["slope"].size,
        r_hat=r_hat,
        effective_draws=effective,
        divergences=divergent,
    )
    return {name: np.concatenate(values) for name, values in chains.items()}, diagnosis


def _approximated(data: SpendHistories, seed: int, checked: bool) -> tuple[Values, Diagnosis]:
    draws, centre, last_fall = approximate(model, data, data.start, seed)
    size = len(data.usual_discount)
    settled = last_fall < _SETTLED * size
    if not checked:
        return draws, Diagnosis(method="approximate", converged=settled)
    # The exact sampler runs on some of the customers, with the population held as it was fitted.
    picked = np.sort(np.random.default_rng(seed).permutation(size)[:_CHECKED])
    subset = data.of_customers(picked)
    population = {name: values for name, values in centre.items() if name != "draws"}
    chains = sample(model, subset, {"draws": subset.start["draws"]}, population, seed)[0]
    exact, approximated = np.concatenate(chains["rois"]), draws["rois"][:, picked]
    agreement = Agreement(
        customers=len(picked),
        gap=float(
            (np.abs(approximated.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)).mean()
        ),
        width_ratio=float(approximated.std(axis=0).mean() / exact.std(axis=0).mean()),
    )
    return draws, Diagnosis(
        method="approximate", converged=settled and agreement.close, agreement=agreement
    )
