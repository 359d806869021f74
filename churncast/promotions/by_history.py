"""Each customer's ROI from their own history: sampled, or for many approximated."""

from dataclasses import dataclass

import numpy as np

from churncast.promotions.diagnosis import Agreement, Diagnosis
from churncast.promotions.inference import Values, approximate, sample
from churncast.promotions.spending import Histories, model
from churncore.arrays import Floats, Ints
from churncore.errors import ChurncastError, extra

with extra("bayes"):
    import jax
    from numpyro import diagnostics

MOST_EXACT_ROWS, MOST_CELLS = 15_000, 50_000_000
_CHECKED, _ENOUGH, _SETTLED, _NINETY = 200, 20_000, 0.05, 1.6449


@dataclass(frozen=True)
class Returns:
    """An entry for each customer, in the data's own units. The interval is a 90% one."""

    roi: Floats
    low: Floats
    high: Floats
    effect: Floats
    """The extra outcome that is expected of the usual discount, with the zeros counted."""
    discount: Floats
    """Their usual one, or everyone's if they never had one."""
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
    """Fit the model to rows whose customers and periods are numbered from 0."""
    if (cells := (int(customers.max()) + 1) * (int(period.max()) + 1)) > MOST_CELLS:
        raise ChurncastError(
            f"Customers times periods is {cells:,}. The limit is {MOST_CELLS:,}. Use longer "
            "periods."
        )
    money, offer = float(np.abs(spend[spend != 0]).mean()), float(discount[discount > 0].mean())
    # Where everyone gets the offer in the same periods, it cannot be told from their effects.
    by_period = np.bincount(period, discount) / np.maximum(np.bincount(period), 1)
    timed = bool((discount - by_period[period]).var() > discount.var() / 4)
    data = Histories.of(customers, period, spend / money, discount / offer, timed)
    with jax.enable_x64():
        if len(spend) <= MOST_EXACT_ROWS if exact is None else exact:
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


def _sampled(data: Histories, seed: int) -> tuple[Values, Diagnosis]:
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


def _approximated(data: Histories, seed: int, checked: bool) -> tuple[Values, Diagnosis]:
    draws, centre, last_fall = approximate(model, data, data.start, seed)
    size = len(data.usual_discount)
    settled = last_fall < _SETTLED * size
    if not checked:
        return draws, Diagnosis(method="approximate", converged=settled)
    # The exact sampler runs on some of the customers, with the population held as it was fitted.
    picked = np.sort(np.random.default_rng(seed).permutation(size)[:_CHECKED])
    some = data.of_customers(picked)
    population = {name: values for name, values in centre.items() if name != "draws"}
    chains = sample(model, some, {"draws": some.start["draws"]}, population, seed)[0]
    exact, ours = np.concatenate(chains["rois"]), draws["rois"][:, picked]
    agreement = Agreement(
        customers=len(picked),
        gap=float((np.abs(ours.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)).mean()),
        width_ratio=float(ours.std(axis=0).mean() / exact.std(axis=0).mean()),
    )
    return draws, Diagnosis(
        method="approximate", converged=settled and agreement.close, agreement=agreement
    )
