"""Fitting a NumPyro model by NUTS or by variational inference, on its unconstrained parameters.

Both keep all of their work inside a few compiled functions. NumPyro's own drivers run hundreds of
small operations first, and compiling each of those takes longer than the sampling.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from churncore.arrays import Floats
from churncore.console import progress
from churncore.errors import requires_extra
from churncore.execution.parallel import ordered_map

with requires_extra("bayes"):
    import jax
    from jax import numpy as jnp
    from jax.flatten_util import ravel_pytree
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import constrain_fn, potential_energy
    from numpyro.optim import Adam

Values = dict[str, Floats]
Model = Callable[[Any], None]

CHAINS, _WARM_UP, _DRAWS, _AT_ONCE = 2, 200, 400, 50
_STEPS, _PAIRS = 500, 50


def sample(model: Model, data: Any, start: Values, fixed: Values, seed: int) -> tuple[Values, int]:
    """Sample a model's posterior with NUTS.

    Args:
        model: A NumPyro model that takes `data`.
        data: The model's one argument.
        start: The starting values of the parameters to sample, on the unconstrained scale.
        fixed: The values of the parameters to hold fixed, on the same scale.
        seed: The random seed.

    Returns:
        The constrained draws by site name, each of shape (chains, draws, ...), and the number of
        divergent transitions after warm-up.
    """
    first, unravel = ravel_pytree(start)
    begin, step = hmc(lambda flat: potential_energy(model, (data,), {}, unravel(flat) | fixed))

    def run(state: Any) -> tuple[Any, Any]:
        def draw(state: Any, _: None) -> tuple[Any, Any]:
            state = step(state)
            return state, (_results(model, data, unravel(state.z) | fixed), state.diverging)

        return jax.lax.scan(draw, state, length=_AT_ONCE)

    def started(key: Any) -> Any:
        jittered = first + 0.3 * jax.random.normal(key, first.shape)
        return begin(
            jittered, _WARM_UP, step_size=0.1, max_tree_depth=6, rng_key=jax.random.fold_in(key, 1)
        )

    states = list(map(jax.jit(started), jax.random.split(jax.random.key(seed), CHAINS)))
    compiled = jax.jit(run).lower(states[0]).compile()

    def chain(state: Any) -> Any:
        blocks = []
        with jax.enable_x64():  # The setting belongs to the thread.
            for _ in range((_WARM_UP + _DRAWS) // _AT_ONCE):
                state, block = compiled(state)
                blocks.append(jax.tree.map(np.asarray, block))
                advance(_AT_ONCE, "")
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[_WARM_UP:], *blocks)

    with progress("Sampling", CHAINS * (_WARM_UP + _DRAWS), "draws") as advance:
        draws, diverged = jax.tree.map(
            lambda *arrays: np.stack(arrays), *ordered_map(chain, states)
        )
    return draws, int(diverged.sum())


def approximate(model: Model, data: Any, start: Values, seed: int) -> tuple[Values, Values, float]:
    """Approximate a model's posterior with independent normals (mean-field variational inference).

    Args:
        model: A NumPyro model that takes `data`.
        data: The model's one argument.
        start: The starting values of the parameters, on the unconstrained scale.
        seed: The random seed.

    Returns:
        The constrained draws by site name, each of shape (draws, ...); the normals' means, on the
        unconstrained scale; and how far the mean loss fell between the last two blocks of steps.
    """
    first, unravel = ravel_pytree(start)
    adam = Adam(lambda step: 0.08 * 0.03 ** ((step / _STEPS) ** 2), b2=0.98)

    def loss(guide: Any, key: Any, data: Any) -> Any:
        centre, log_scale = guide
        flat = centre + jnp.exp(log_scale) * jax.random.normal(key, centre.shape, "float32")
        return potential_energy(model, (data,), {}, unravel(flat)) - log_scale.sum()

    @jax.jit
    def steps(state: Any, key: Any, data: Any) -> tuple[Any, Any]:
        def step(state: Any, key: Any) -> tuple[Any, Any]:
            value, gradient = jax.value_and_grad(loss)(adam.get_params(state), key, data)
            return adam.update(gradient, state), value

        return jax.lax.scan(step, state, jax.random.split(key, _AT_ONCE))

    @jax.jit
    def mirrored(guide: Any, key: Any, data: Any) -> Any:
        """An antithetic pair of draws, whose mean has next to no sampling error."""
        offset = jnp.exp(guide[1]) * jax.random.normal(key, first.shape, "float32")
        pair = guide[0] + jnp.stack([offset, -offset])
        return jax.vmap(lambda flat: _results(model, data, unravel(flat)))(pair)

    data = jax.device_put(data)
    keys = iter(jax.random.split(jax.random.key(seed), _STEPS // _AT_ONCE + _PAIRS))
    state, losses = jax.jit(adam.init)((first, np.full(len(first), -2.0))), []
    with progress("Approximating", _STEPS, "steps") as advance:
        for _ in range(_STEPS // _AT_ONCE):
            state, block_losses = steps(state, next(keys), data)
            losses.append(np.asarray(block_losses).mean())
            advance(_AT_ONCE, "")
    guide = adam.get_params(state)
    draws = jax.tree.map(
        lambda *arrays: np.concatenate(arrays), *(mirrored(guide, key, data) for key in keys)
    )
    return draws, unravel(guide[0]), float(losses[-2] - losses[-1])


def _results(model: Model, data: Any, parameters: Values) -> Any:
    values = constrain_fn(model, (data,), {}, parameters, return_deterministic=True)
    return {name: value.astype("float32") for name, value in values.items() if name != "draws"}
