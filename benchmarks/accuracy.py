"""The default model's Brier skill and fitting time on public data sets, beside four peers."""

import argparse
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import churncast
from benchmarks import public_sets, timing
from benchmarks.peers import PEERS, Predictor
from benchmarks.skill import skill

MEAN_LEAD, WORST_LAG, TIME_SHARE = 0.01, 0.01, 0.5


def ours(train: pd.DataFrame, seed: int) -> Predictor:
    """The defaults, on the same columns as the peers."""
    features = [name for name in train if name not in ("duration", "event")]
    return churncast.fit(
        train, duration="duration", event="event", features=features, seed=seed
    ).survival


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the data sets' CSV files are")
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    logging.getLogger("churncast").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    print(timing.machine())

    models = PEERS | {"churncast": ours}
    skills, seconds = {}, {}
    for name in public_sets.SETS:
        frame = public_sets.load(options.folder, name)
        means = [
            np.mean([skill(fit, frame, s) for s in range(options.splits)], 0)
            for fit in models.values()
        ]
        skills[name], seconds[name] = np.transpose(means)
        print(name, skills[name].round(3), file=sys.stderr, flush=True)

    table, times = (pd.DataFrame(values, index=list(models)).T for values in (skills, seconds))
    table["lead"] = table["churncast"] - table[list(PEERS)].max(axis=1)
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(4).to_string())
    print("seconds to fit every set once:", times.sum().round(1).to_dict())
    share = times["churncast"].sum() / times["SurvivalBoost"].sum()
    print(f"mean lead over each set's best peer: {table.lead.mean():.4f} (target {MEAN_LEAD})")
    print(f"least lead: {table.lead.min():.4f} (target {-WORST_LAG})")
    print(f"share of SurvivalBoost's time: {share:.2f} (target {TIME_SHARE})")
    sys.exit(
        bool(table.lead.mean() < MEAN_LEAD or table.lead.min() < -WORST_LAG or share > TIME_SHARE)
    )


if __name__ == "__main__":
    main()
