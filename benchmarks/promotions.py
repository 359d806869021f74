"""Promotions: each customer's ROI on simulated programmes, and targeting on the Starbucks data."""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from benchmarks import timing
from benchmarks.commands import check, churncast
from churncast import promotions
from churncast.promotions.bayesian.returns import customer_returns

SEEDS = 5
PROGRAMME = (
    "promotions: {source: p.csv, id: customer_id, outcome: spend, discount: discount, period: week}"
)


def recovery() -> list[bool]:
    """The ranking beside each customer's least squares, and the 90% intervals' coverage."""
    met = []
    for seed, (shape, noise) in enumerate(
        (s, n) for s in ("normal", "skewed", "two groups", "uniform") for n in (1.5, 6)
    ):
        rows = promotions.simulate(1000, 8, noise, shape, 100 + seed).to_pandas()
        spend, discount, truth = (
            rows[name].to_numpy().reshape(-1, 8) for name in ("spend", "discount", "true_roi")
        )
        found = customer_returns(
            *np.indices(spend.shape).reshape(2, -1), spend.ravel(), discount.ravel()
        )
        centred, truth = discount - discount.mean(axis=1, keepdims=True), truth[:, 0]
        varied = centred.any(axis=1)
        slopes = (centred * spend).sum(axis=1)[varied] / (centred**2).sum(axis=1)[varied]
        ours, peer = (spearmanr(roi, truth[varied])[0] for roi in (found.roi[varied], slopes))
        covered = ((found.low < truth) & (truth < found.high)).mean()
        met.append(ours > peer and 0.85 <= covered <= 0.95)
        print(
            f"{shape}, noise {noise}: rank correlation {ours:.3f}, least squares {peer:.3f}, "
            f"coverage {covered:.1%}, converged {found.diagnosis.converged}: "
            f"{'met' if met[-1] else 'MISSED'}",
            flush=True,
        )
    return met


def speed() -> list[bool]:
    """The whole command."""
    met = []
    for customers, weeks, target in ((1000, 8, 30), (100_000, 26, 300)):
        with tempfile.TemporaryDirectory() as folder:
            rows = promotions.simulate(customers, weeks, seed=200).drop(["true_roi"])
            rows.to_pandas().to_csv(f"{folder}/p.csv", index=False)
            Path(folder, "p.yaml").write_text(PROGRAMME)
            usage = churncast("promotions", Path(folder, "p.yaml"))
            fit = pd.read_json(f"{folder}/runs/churn/promotions.json", typ="series")["targeting"][
                "diagnosis"
            ]
        print(f"{customers:,} customers by {weeks} weeks: {usage}, {fit}")
        met.append(check("seconds", usage.seconds, target) and fit["converged"])
    return met


def starbucks(folder: Path) -> bool:
    """Net incremental revenue by the exercise's formula. The job never sees the test file."""
    test, revenues = pd.read_csv(folder / "starbucks_test.csv"), []
    each = np.where(
        test["Promotion"] == "Yes", 10 * test["purchase"] - 0.15, -10 * test["purchase"]
    )
    settings = {"source": str(folder / "starbucks_train.csv"), "id": "ID", "outcome": "purchase"}
    settings |= {"treatment": "Promotion", "discount": 0.15, "value": 10}
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as output:
            measured = promotions.run({"promotions": settings, "seed": seed, "output": output})
            treat = promotions.load(output).predict(test)["treat"].to_numpy()
        revenues.append((each * treat).sum())
        margin = 1.96 * (each * treat).std() * np.sqrt(len(each))
        chosen = measured.findings.targeting.contest.chosen
        print(
            (
                f"seed {seed}: {revenues[-1]:.0f} ± {margin:.0f}, treating {treat.mean():.0%}, by "
                f"{chosen}"
            ),
            flush=True,
        )
    print(
        f"everyone: {each.sum():.0f}; standard deviation over seeds: {np.std(revenues, ddof=1):.0f}"
    )
    return check("mean net incremental revenue", np.mean(revenues), 300, higher=True)


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    logging.getLogger("churncast").setLevel("WARNING")
    print(timing.machine())
    sys.exit(not all([starbucks(folder), *recovery(), *speed()]))


if __name__ == "__main__":
    main()
