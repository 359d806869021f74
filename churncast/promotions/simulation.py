"""A made-up loyalty programme in which each customer's true ROI is known."""

from typing import Literal

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, ndtri

Shape = Literal["normal", "skewed", "two groups", "uniform"]


def simulate(
    customers: int = 1000,
    weeks: int = 8,
    noise: float = 3,
    shape: Shape = "normal",
    seed: int = 0,
    largest_bill: float = 30,
    smallest_bill: float = 2.5,
) -> pa.Table:
    """Rows of `customer_id`, `week`, `discount`, `spend` and `true_roi`.

    Each week half of the customers, at random, get a discount. Spend is normal around ROI x
    discount + base demand, truncated to run from 0 to the largest bill, and nothing under the
    smallest.
    """
    random = np.random.default_rng(seed)
    roi = {
        "normal": random.normal(1, 0.7, customers),
        "skewed": random.gamma(2, 0.5, customers),
        "two groups": random.normal(0.2 + 1.8 * (random.random(customers) < 0.4), 0.15),
        "uniform": random.uniform(0, 2.4, customers),
    }[shape]
    usual = random.normal(7, 3, customers).clip(0.5)
    base = random.gamma(usual**2, 1 / usual)
    size = customers, weeks
    discount = random.choice([2.0, 3.0, 4.0, 5.0], size) * (random.random(size) < 0.5)
    mean = base[:, None] + roi[:, None] * discount
    low, high = (ndtr((limit - mean) / noise) for limit in (0, largest_bill))
    spend = (mean + noise * ndtri(low + (high - low) * random.random(size))).clip(0, largest_bill)
    columns = {
        "customer_id": np.repeat(np.arange(1, customers + 1), weeks),
        "week": np.tile(np.arange(1, weeks + 1), customers),
        "discount": discount.ravel(),
        "spend": np.where(spend >= smallest_bill, spend.round(2), 0).ravel(),
        "true_roi": np.repeat(roi, weeks),
    }
    return pa.table(columns)
