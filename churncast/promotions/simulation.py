"""A simulated loyalty programme in which each customer's true ROI is known."""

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
    """Simulate a weekly discount experiment.

    Each week, each customer has an even chance of a discount of 2, 3, 4 or 5. Spend is normal
    around ROI x discount + base demand, truncated to run from 0 to the largest bill.

    Args:
        customers: The number of customers.
        weeks: The number of weeks for which each is observed.
        noise: The standard deviation of a customer's weekly spend, before truncation.
        shape: The distribution of the true ROI: "normal", "skewed", "two groups" or "uniform".
        seed: The random seed.
        largest_bill: The most that a customer spends in a week.
        smallest_bill: Spend under this amount is recorded as 0.

    Returns:
        An Arrow table with one row per customer and week.

    Examples:
        >>> table = simulate(customers=10, weeks=4)
        >>> table.num_rows, table.column_names
        (40, ['customer_id', 'week', 'discount', 'spend', 'true_roi'])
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
