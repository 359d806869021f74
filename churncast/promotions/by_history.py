"""Each customer's ROI from their own history: by the exact sampler, or for many by approximation."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from churncast.promotions.diagnosis import Agreement, Diagnosis
from churncast.promotions.spending import POPULATION, Histories, model
from churncore.arrays import Floats, Ints
from churncore.console import note, progress
from churncore.errors import ChurncastError, extra

with extra("bayes"):
    import jax
    import numpyro
    from numpyro import diagnostics, infer
    from numpyro.infer.autoguide import AutoNormal

MOST_EXACT_ROWS, MOST_CELLS = 15_000, 50_000_000
_CHAINS, _WARM_UP, _DRAWS = 2, 250, 400
_STEPS, _STEPS_AT_ONCE, _APPROXIMATE_DRAWS, _CHECKED = 600, 50, 50, 200
_NINETY = 1.6449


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
            f"Customers times periods is {cells:,}. The limit is {MOST_CELLS:,}. Use longer periods."
        )
    money, offer = float(np.abs(spend[spend != 0]).mean()), float(discount[discount > 0].mean())
    # Where everyone gets the offer in the same periods, it cannot be told from their effects.
    by_period = np.bincount(period, discount) / np.maximum(np.bincount(period), 1)
    timed = bool((discount - by_period[period]).var() > discount.var() / 4)
    rows = customers, period, spend / money, discount / offer
    data, key = Histories.of(*rows, timed), jax.random.key(seed)
    with jax.enable_x64():
        if len(spend) <= MOST_EXACT_ROWS if exact is None else exact:
            note(f"Sampling the ROI of {len(data.usual_discount):,} customers.")
            draws, diagnosis = _sampled(model, data, key)
            low, high = np.quantile(draws["rois"], [0.05, 0.95], axis=0)
        else:
            draws, settled = _approximated(data, key)
            spread = _NINETY * draws["rois"].std(axis=0, dtype=float)
            low, high = (
                draws["rois"].mean(axis=0, dtype=float) + sign * spread for sign in (-1, 1)
            )
            agreement = _agreement(draws, rows, timed, key) if checked else None
            diagnosis = Diagnosis(
                method="approximate",
                converged=settled and bool(agreement and agreement.close),
                agreement=agreement,
            )

    roi, centre = draws["rois"].mean(axis=0, dtype=float), float(draws["roi"].mean())
    margin = _NINETY * np.sqrt(draws["roi"].var() + (draws["roi_spread"] ** 2).mean())
    never = np.bincount(customers, discount) == 0
    roi[never], low[never], high[never] = centre, centre - margin, centre + margin
    scale = money / offer
    population = {"roi": centre * scale, "roi_spread": float(draws["roi_spread"].mean()) * scale}
    return Returns(
        roi * scale,
        low * scale,
        high * scale,
        effect=money * draws["effects"].mean(axis=0, dtype=float),
        discount=offer * data.usual_discount,
        diagnosis=diagnosis.model_copy(update=population),
    )


def _sampled(sampled: Any, data: Histories, key: Any) -> tuple[dict[str, Floats], Diagnosis]:
    kernel = infer.NUTS(sampled, init_strategy=infer.init_to_median, max_tree_depth=7)
    sampler = infer.MCMC(
        kernel,
        num_warmup=_WARM_UP,
        num_samples=_DRAWS,
        num_chains=_CHAINS,
        chain_method="vectorized",
        progress_bar=False,
    )
    sampler.run(key, jax.tree.map(jax.numpy.asarray, data))
    chains = {name: np.asarray(values) for name, values in sampler.get_samples(True).items()}
    watched = np.dstack([chains[name] for name in ("rois", "roi", "roi_spread") if name in chains])
    r_hat = float(diagnostics.split_gelman_rubin(watched).max())
    effective = float(diagnostics.effective_sample_size(watched).min())
    divergent = int(sampler.get_extra_fields()["diverging"].sum())
    converged = r_hat < 1.05 and effective >= 50 and divergent <= 0.01 * _CHAINS * _DRAWS
    diagnosis = Diagnosis(
        method="exact",
        converged=converged,
        r_hat=r_hat,
        effective_draws=effective,
        divergences=divergent,
    )
    return {name: np.concatenate(values) for name, values in chains.items()}, diagnosis


def _approximated(data: Histories, key: Any) -> tuple[dict[str, Floats], bool]:
    """Draws from a variational fit of the same model, and whether that had stopped improving."""
    data = jax.tree.map(jax.numpy.asarray, data)
    start = infer.init_to_value(
        values={
            "draws": np.zeros((3, len(data.usual_discount))),
            "noise_spread": 0.1,
            "away": 0.05,
            "noise": 0.4,
            "base": 0.7,
            "base_spread": 0.4,
            "roi": 0.1,
            "roi_spread": 0.2,
            "correlation": 0.5,
            "periods": np.zeros(data.by_period.shape[2]),
        }
    )
    guide = AutoNormal(model, init_loc_fn=start, init_scale=0.1)
    adam = numpyro.optim.Adam(lambda step: 0.08 * 0.03 ** ((step / _STEPS) ** 2), b2=0.98)
    fit = infer.SVI(model, guide, adam, infer.TraceMeanField_ELBO())

    @jax.jit
    def steps(state: Any, data: Histories) -> tuple[Any, Any]:
        return jax.lax.scan(lambda state, _: fit.update(state, data), state, length=_STEPS_AT_ONCE)

    state, losses = fit.init(key, data), []
    with progress("Fitting each customer's ROI", _STEPS, "steps") as advance:
        for _ in range(_STEPS // _STEPS_AT_ONCE):
            state, some = steps(state, data)
            losses.append(float(some.mean()))
            advance(_STEPS_AT_ONCE, "")
    parameters = fit.get_params(state)

    @jax.jit
    def mirrored_pair(key: Any, data: Histories) -> Any:
        """A draw and its mirror image, whose mean has next to no sampling error."""
        drawn = numpyro.handlers.substitute(numpyro.handlers.seed(guide, key), parameters)(data)
        pair = drawn, drawn | {"draws": 2 * parameters["draws_auto_loc"] - drawn["draws"]}
        traces = (
            numpyro.handlers.trace(numpyro.handlers.substitute(model, one)).get_trace(data)
            for one in pair
        )
        names = {*POPULATION, "rois", "effects"} | (drawn.keys() & {"periods"})
        return [
            {name: trace[name]["value"].astype("float32") for name in names} for trace in traces
        ]

    draws = [
        one for own in jax.random.split(key, _APPROXIMATE_DRAWS) for one in mirrored_pair(own, data)
    ]
    settled = losses[-2] - losses[-1] < 0.02 * len(data.usual_discount)
    return {name: np.stack([one[name] for one in draws]) for name in draws[0]}, settled


def _agreement(
    draws: dict[str, Floats], rows: tuple[Ints, Ints, Floats, Floats], timed: bool, key: Any
) -> Agreement:
    """The exact sampler on some of the customers, with the population held as it was fitted."""
    customers, size = rows[0], draws["rois"].shape[1]
    picked = np.sort(np.random.default_rng(0).permutation(size)[:_CHECKED])
    inside = np.isin(customers, picked)
    whole = Histories.of(*rows, timed=False)
    some = Histories.of(
        np.searchsorted(picked, customers[inside]),
        rows[1][inside],
        rows[2][inside],
        rows[3][inside],
        timed,
    )
    fixed = {
        name: values.mean(axis=0, dtype=float)
        for name, values in draws.items()
        if name not in ("rois", "effects")
    }
    if timed:
        fixed["periods"] = fixed["periods"][: some.by_period.shape[2]]
    held = partial(numpyro.handlers.substitute, data=fixed)(model)
    exact, ours = (
        _sampled(held, some._replace(smallest=whole.smallest), key)[0]["rois"],
        draws["rois"][:, picked],
    )
    return Agreement(
        customers=len(picked),
        gap=float((np.abs(ours.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)).mean()),
        width_ratio=float(ours.std(axis=0).mean() / exact.std(axis=0).mean()),
    )
