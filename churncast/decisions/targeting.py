"""Choosing whom to contact, by expected gain, within a budget and other limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.scores import within
from churncore.arrays import Bools, Floats, Ints
from churncore.survival.metrics import as_flags, as_numbers

_ROWS_AT_ONCE = 65_536


@dataclass(frozen=True)
class Limit:
    """A resource that contacts use up, with a separate allowance for each group of customers."""

    groups: Ints
    """Each customer's group, as an index into `room`, shape (customers,)."""
    use: Floats
    """How much contacting each customer uses, shape (customers,)."""
    room: Floats
    """Each group's allowance, shape (groups,)."""


def choose(
    gain: ArrayLike,
    cost: ArrayLike = 0,
    budget: float | None = None,
    capacity: int | None = None,
    held_out: ArrayLike | None = None,
    limits: Sequence[Limit] = (),
) -> Ints:
    """Choose the customers with a positive gain, from the highest down, within the limits.

    The choice is greedy: a customer who does not fit is skipped, and later ones may still fit. A
    held-out customer is listed wherever they would have been contacted, but uses nothing up, so the
    contacted and held-out groups differ by chance alone.

    Args:
        gain: The expected net gain from contacting each customer, shape (customers,).
        cost: What a contact costs: one number, or one per customer. It counts only against
            `budget`, and is not subtracted from `gain`.
        budget: The most that the contacts may cost in total. Default: no limit.
        capacity: The largest number of contacts. Default: no limit.
        held_out: True for each customer in the control group, shape (customers,).
        limits: Further limits, such as a cap on the contacts in each segment.

    Returns:
        The indices of the chosen customers, held-out ones included, the highest gain first.

    Examples:
        After customer 2, customer 0 no longer fits the budget, but customer 3 does.

        >>> choose(gain=[5, -1, 9, 2], cost=[10, 10, 10, 5], budget=15).tolist()
        [2, 3]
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
    """Whether each customer in `order` fits into what the earlier ones left of every limit."""
    if not limits:
        return np.ones(len(order), bool)
    # The tolerance for rounding keeps three contacts at 0.1 within a budget of 0.3.
    rooms = [(limit.room * (1 + 1e-9)).tolist() for limit in limits]
    fits = []
    for rows in np.array_split(order, 1 + len(order) // _ROWS_AT_ONCE):
        needs = (
            zip(limit.groups[rows].tolist(), limit.use[rows].tolist(), strict=True)
            for limit in limits
        )
        for is_held, *demands in zip(held[rows].tolist(), *needs, strict=True):
            fits.append(
                all(use <= room[group] for room, (group, use) in zip(rooms, demands, strict=True))
            )
            if fits[-1] and not is_held:
                for room, (group, use) in zip(rooms, demands, strict=True):
                    room[group] -= use
    return np.array(fits, bool)
