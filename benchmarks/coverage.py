"""How often the members' range of `churn_90` holds a simulated customer's true risk."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import churncast
from churncast.simulation import subscribers, true_survival


def main() -> None:
    """Print the coverage for several sizes of training table."""
    logging.getLogger("churncast").setLevel(logging.WARNING)
    new = pa.Table.from_batches(subscribers(20_000, seed=100)).filter(pc.field("active"))
    for rows in (1_000, 5_000, 20_000, 100_000):
        table = pa.Table.from_batches(subscribers(rows, seed=101))
        model = churncast.fit(table, start="start_date", end="end_date", active="active")
        found = model.predict(new, horizons=[90], spread=True)
        tenure, low, high = (
            found[name].to_numpy()
            for name in ("tenure", "churn_90_member_min", "churn_90_member_max")
        )
        truth = 1 - true_survival(new, tenure + 90) / true_survival(new, tenure)
        covered = np.mean((low <= truth) & (truth <= high))
        print(f"{rows:,} rows: covers {covered:.0%}, mean width {np.mean(high - low):.3f}")


if __name__ == "__main__":
    main()
