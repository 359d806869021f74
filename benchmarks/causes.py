"""Risk by cause, beside hazardous's SurvivalBoost, and what causes add to the time of training.

FOLDER holds mgus2.csv, uslapseagent.csv and eusavings.parquet.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from hazardous import SurvivalBoost
from hazardous.metrics import integrated_brier_score_incidence

import churncast
from benchmarks import table, timing
from benchmarks.commands import check
from benchmarks.peers import encoder

SPLITS = 5


def public_sets(folder: Path) -> dict[str, pd.DataFrame]:
    """Each set with `duration`, `event` (0, or the cause's number) and its honest features."""
    mgus = pd.read_csv(folder / "mgus2.csv")
    lapses = pd.read_csv(folder / "uslapseagent.csv")
    savings = pd.read_parquet(folder / "eusavings.parquet")
    leaks = ["termination.cause", "surrender", "death", "other", "allcause", "DJIA", "issue.date"]
    dates = [pd.to_datetime(savings.pop(name)) for name in ("issue_date", "termination_date")]
    reason = savings.pop("lapse_reason").astype(str)
    return {
        "mgus2": mgus[["age", "sex", "hgb", "creat", "mspike"]].assign(
            duration=mgus.ptime.where(mgus.pstat == 1, mgus.futime),
            event=np.where(mgus.pstat == 1, 1, 2 * mgus.death),
        ),
        "uslapseagent": lapses.drop(columns=leaks).assign(
            event=lapses.surrender + 2 * lapses.death + 3 * lapses.other
        ),
        "eusavings": savings.drop(columns="policy_id").assign(
            duration=(dates[1] - dates[0]).dt.days,
            event=pd.factorize(reason.mask(reason == "In force"), sort=True)[0] + 1,
        ),
    }


def ours(train: pd.DataFrame, seed: int):
    """Fit churncast, and return a function that gives incidences, shape (rows, causes, times)."""
    rows = train.assign(left=train.event > 0)
    model = churncast.fit(rows, duration="duration", event="left", cause="event", seed=seed)

    def predict(frame: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        found = model.cumulative_incidence(frame, times)
        return np.stack([found[str(k)] for k in range(1, train.event.max() + 1)], axis=1)

    return predict


def survival_boost(train: pd.DataFrame, seed: int):
    """The same for SurvivalBoost, with its defaults."""
    encode, model = encoder(train), SurvivalBoost(show_progressbar=False, random_state=seed)
    model.fit(encode(train), train[["event", "duration"]])
    return lambda frame, times: model.predict_cumulative_incidence(encode(frame), times)[:, 1:]


def scored(fit: object, frame: pd.DataFrame, seed: int) -> tuple[float, float]:
    """The mean integrated Brier score of the causes on a random 30%, and the seconds to fit."""
    shuffled, cut = frame.sample(frac=1, random_state=seed), round(0.3 * len(frame))
    test, train = shuffled[:cut], shuffled[cut:]
    times = np.linspace(*np.quantile(frame.duration[frame.event > 0], [0.05, 0.85]), 20)
    started = time.perf_counter()
    predict = fit(train, seed)
    seconds = time.perf_counter() - started
    curves = predict(test.drop(columns=["duration", "event"]), times)
    outcomes = [part[["event", "duration"]] for part in (train, test)]
    scores = [
        integrated_brier_score_incidence(*outcomes, curves[:, k], times, event_of_interest=k + 1)
        for k in range(curves.shape[1])
    ]
    return float(np.mean(scores)), seconds


def cost_of_causes(rows: int) -> float:
    """The time of `fit` with three causes over that with none, for the same number of epochs."""
    frame = table.customers(rows).to_pandas()
    frame["why"] = np.digitize(frame.number_5 + np.random.default_rng(0).normal(size=rows), [0, 1])
    options = {"duration": "duration", "event": "event"}
    options["training"] = {"epochs": 10, "early_stopping": False}
    plain, by_cause = timing.medians(
        3,
        partial(churncast.fit, frame, exclude=["why"], **options),
        partial(churncast.fit, frame, cause="why", **options),
    )
    return by_cause / plain


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    met, seconds = [], np.zeros(2)
    for name, frame in public_sets(parser.parse_args().folder).items():
        runs = [[scored(f, frame, seed) for f in (ours, survival_boost)] for seed in range(SPLITS)]
        scores, times = np.mean(runs, axis=0).T
        print(f"{name}: churncast, SurvivalBoost {scores.round(5)} in {times.round(1)} s")
        met.append(check("score over the peer's", scores[0] / scores[1], 1))
        seconds += times
    met.append(check("time over the peer's", seconds[0] / seconds[1], 0.5))
    met += [
        check(f"three causes over one, {n:,} rows", cost_of_causes(n), 1.5)
        for n in (20_000, 500_000)
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
