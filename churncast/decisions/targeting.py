"""Whom to contact, where customers differ in worth and the means are limited."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.scores import within
from churncore.arrays import Bools, Floats, Ints
from churncore.metrics import as_flags, as_numbers


@dataclass(frozen=True)
class Limit:
    """Each customer takes `use` out of the `room` of their group."""

    groups: Ints
    use: Floats
    room: Floats


def choose(
    gain: ArrayLike,
    cost: ArrayLike = 0,
    budget: float | None = None,
    capacity: int | None = None,
    held_out: ArrayLike | None = None,
    limits: Sequence[Limit] = (),
) -> Ints:
    """The indices of those with a positive gain, the highest first, as far as the limits allow.

    One who does not fit is passed over. One who is held out is listed where they would have been
    contacted, and uses nothing up, so the two groups differ by chance alone.
    """
    gains = as_numbers(gain, "gain")
    size = len(gains)
    costs = as_numbers(np.full(size, cost) if np.ndim(cost) == 0 else cost, "cost", size)
    held = np.zeros(size, bool) if held_out is None else as_flags(held_out, "held_out", size)
    totals = ("budget", budget, costs), ("capacity", capacity, np.ones(size))
    for name, room, use in totals:
        if room is not None:
            whole = np.array([within(name, room, 0, np.inf)], float)
            limits = [*limits, Limit(np.zeros(size, int), use, whole)]
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    return order[_fitting(order, held, limits)]


def _fitting(order: Ints, held: Bools, limits: Sequence[Limit]) -> Bools:
    if not limits:
        return np.ones(len(order), bool)
    # A hair of room keeps three contacts at 0.1 within a budget of 0.3.
    rooms = [(limit.room * (1 + 1e-9)).tolist() for limit in limits]
    needs = (
        zip(one.groups[order].tolist(), one.use[order].tolist(), strict=True) for one in limits
    )
    fits = []
    for is_held, *own in zip(held[order].tolist(), *needs, strict=True):
        fits.append(all(use <= room[group] for room, (group, use) in zip(rooms, own, strict=True)))
        if fits[-1] and not is_held:
            for room, (group, use) in zip(rooms, own, strict=True):
                room[group] -= use
    return np.array(fits, bool)
