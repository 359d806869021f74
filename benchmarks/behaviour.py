"""Accuracy from raw tables of events, beside XGBoost on hand-made features.

FOLDER holds the simulated `warehouse/`, and the OULAD and NAFLD tables, as Parquet files.
"""

import argparse
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from sklearn.metrics import brier_score_loss, roc_auc_score
from xgboost import XGBClassifier

import churncast
from benchmarks.commands import check

WAREHOUSE_DATES, TOP = ("2025-03-31", "2025-06-30", "2025-09-29"), 200


def boosted(past: pd.DataFrame, left: pd.Series, today: pd.DataFrame) -> np.ndarray:
    """XGBoost's risks. The frames have `id` and features. A seventh of the ids stop it early."""
    both = pd.concat([past, today]).drop(columns="id")
    both = both.astype(dict.fromkeys(both.select_dtypes(["object", "string"]), "category"))
    inputs, held = both[: len(past)], pd.factorize(past["id"])[0] % 7 == 0
    trees = XGBClassifier(
        n_estimators=1000,
        learning_rate=0.04,
        max_depth=4,
        min_child_weight=5,
        subsample=0.8,
        colsample_bytree=0.7,
        enable_categorical=True,
        early_stopping_rounds=30,
    )
    trees.fit(inputs[~held], left[~held], eval_set=[(inputs[held], left[held])], verbose=False)
    return trees.predict_proba(both[len(past) :])[:, 1]


def aggregated(snapshots: pd.DataFrame, events: pd.DataFrame, features: list[str]) -> pd.DataFrame:
    """Add SQL aggregates of the events up to each snapshot. Both have `id` and a time `t`."""
    database = duckdb.connect()
    database.register("s", snapshots[["id", "t"]].drop_duplicates())
    database.register("e", events)
    columns = [f"({sql})::FLOAT AS f{snapshots.shape[1] + n}" for n, sql in enumerate(features)]
    joined = "(SELECT e.*, s.t now, s.t - e.t ago FROM s JOIN e ON e.id = s.id AND e.t <= s.t)"
    query = f"SELECT id, now AS t, {', '.join(columns)} FROM {joined} GROUP BY id, now"
    return snapshots.merge(database.sql(query).df(), how="left", on=["id", "t"])


def count(days: int, condition: str = "true") -> str:
    """SQL for the number of recent events that meet a condition."""
    return f"count(*) FILTER (ago < {days} AND {condition})"


def warehouse_on(day: pd.Timestamp, tables: dict[str, pd.DataFrame]) -> dict[str, list[float]]:
    """Each model's ROC-AUC at 30 and 90 days, and its 30-day leavers in the top 200."""

    def known(name: str, time: str, later: str | None = None) -> pd.DataFrame:
        rows = tables[name][tables[name][time] < day + pd.Timedelta(days=1)].copy()
        if later:
            rows.loc[rows[later] > day, rows.columns.intersection([later, "end_reason"])] = None
        return rows

    def ago(dates: pd.Series) -> pd.Series:
        return (dates.dt.normalize() - day).dt.days

    rows, accounts = known("subscriptions", "start_date", "end_date"), tables["accounts"]
    times = {"usage": "event_time", "tickets": "created_at", "invoices": "invoice_date"}
    events = {n: known(n, t, "paid_at" if n == "invoices" else None) for n, t in times.items()}
    model = churncast.fit(
        rows,
        accounts,
        events={name: {"source": events[name], "time": time} for name, time in times.items()},
        id="account_id",
        start="start_date",
        end="end_date",
        cause="end_reason",
        not_churn=["paused"],
        where="plan <> 'trial'",
        as_of=day.date(),
        horizons=[30, 90],
    )
    ours = model.predict(rows, accounts, events=events, as_of=day.date()).dropna(subset="churn_30")

    # The peer is given the true spells, so that only its features and its learner are compared.
    spells = tables["true_spells"].assign(start=lambda s: ago(s.start), end=lambda s: ago(s.end))
    grid = spells.merge(pd.DataFrame({"t": np.arange(-1440, 1, 30)}), how="cross")
    grid = grid[(grid.start <= grid.t) & ~(grid.end <= grid.t)].sort_values("t")
    terms = rows.assign(since=ago(rows.start_date)).sort_values("since")
    terms = terms[["account_id", "since", "plan", "billing_period", "mrr"]]
    grid = pd.merge_asof(grid, terms, left_on="t", right_on="since", by="account_id")
    grid = grid.merge(accounts.drop(columns="signup_date")).rename(columns={"account_id": "id"})
    cycle = np.where(grid.billing_period == "monthly", 30.44, 365.25)
    grid = grid.assign(tenure=grid.t - grid.start, unchanged=grid.t - grid.since)
    grid["renewal"] = cycle - grid.tenure % cycle
    kinds = [f"event_type = '{kind}'" for kind in events["usage"].event_type.unique()]
    hand_made = {
        "usage": [
            *(count(days) for days in (7, 14, 30, 90)),
            *(f"{count(days)} / {days} / (count(*) / (max(ago) + 1))" for days in (14, 30, 60)),
            *(count(30, kind) for kind in kinds),
            "min(ago)",
        ],
        "tickets": [count(30), count(90), "min(ago)", "arg_min(csat, ago)", "avg(csat)"],
        "invoices": [
            count(365, "first_attempt_failed"),
            "min(ago) FILTER (paid IS NULL OR paid > now)",
            "min(ago)",
        ],
    }
    events["invoices"]["paid"] = ago(events["invoices"].paid_at)
    for name, features in hand_made.items():
        own = events[name].assign(id=events[name].account_id, t=ago(events[name][times[name]]))
        grid = aggregated(grid, own, features)
    inputs, today = (
        grid.drop(columns=["spell", "start", "end", "cause", "t", "since"]),
        grid[grid.t == 0],
    )
    risks: dict[str, list[np.ndarray]] = {"churncast": [], "XGBoost": []}
    for horizon in (30, 90):
        past = grid[grid.t <= -horizon]
        left = past.end <= past.t + horizon
        risks["XGBoost"].append(boosted(inputs.loc[past.index], left, inputs.loc[today.index]))
        risks["churncast"].append(
            today["id"].map(ours.set_index("account_id")[f"churn_{horizon}"]).fillna(0).to_numpy()
        )
    return {
        name: [
            roc_auc_score(today.end <= 30, soon),
            roc_auc_score(today.end <= 90, later),
            (today.end <= 30).to_numpy()[np.argsort(-soon)[:TOP]].sum(),
        ]
        for name, (soon, later) in risks.items()
    }


def warehouse(folder: Path) -> bool:
    """Train on what was known on each of three dates."""
    tables = {path.stem: pd.read_parquet(path) for path in (folder / "warehouse").glob("*.parquet")}
    results = [warehouse_on(pd.Timestamp(day), tables) for day in WAREHOUSE_DATES]
    ours, peer = (np.mean([result[name] for result in results], axis=0) for name in results[0])
    print(f"warehouse: churncast {ours.round(4)}, XGBoost {peer.round(4)}")
    targets = {"ROC-AUC at 30": 0.875, "ROC-AUC at 90": 0.79, "leavers in the top": 72}
    met = [check(n, v, t, higher=True) for (n, t), v in zip(targets.items(), ours, strict=True)]
    return all(met)


def landmark_risks(
    members: pd.DataFrame,
    events: dict[str, tuple[pd.DataFrame, list[str]]],
    is_tested: pd.Series,
    day: int,
    horizon: int,
    step: int,
) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    """Cut some members off at a day. Return what followed, and churncast's and XGBoost's risks.

    `members` has `id`, `duration`, `left` and features. Each table of events has `id` and `t`, and
    comes with its hand-made features. Those who are censored within the horizon are not scored.
    """
    is_cut = is_tested & (members.duration > day)
    known = members.assign(duration=members.duration.mask(is_cut, day), left=members.left & ~is_cut)
    limits = known.set_index("id").duration
    tables = {name: rows[rows.t <= rows["id"].map(limits)] for name, (rows, _) in events.items()}
    model = churncast.fit(
        known,
        events={name: {"source": rows, "time": "t"} for name, rows in tables.items()},
        id="id",
        duration="duration",
        event="left",
        unit="days",
        horizons=[horizon],
    )
    is_scored = is_cut & (members.left | (members.duration >= day + horizon))
    ours = model.predict(known, events=tables)[f"churn_{horizon}"][is_scored].to_numpy()

    grid = known.merge(pd.DataFrame({"t": np.arange(0, known.duration.max(), step)}), how="cross")
    grid = grid[(grid.t < grid.duration) & (grid.left | (grid.t + horizon <= grid.duration))]
    left = (grid.left & (grid.duration <= grid.t + horizon)).reset_index(drop=True)
    inputs = pd.concat([grid, known[is_scored].assign(t=day)]).drop(columns=["duration", "left"])
    for name, (_, features) in events.items():
        inputs = aggregated(inputs, tables[name], features)
    followed = (members.left & (members.duration <= day + horizon))[is_scored]
    return followed, ours, boosted(inputs[: len(grid)], left, inputs[len(grid) :])


def scored(name: str, left: pd.Series, *risks: np.ndarray) -> list[tuple[float, float]]:
    """Print and return each model's ROC-AUC and Brier score."""
    scores = [(roc_auc_score(left, risk), brier_score_loss(left, risk)) for risk in risks]
    print(f"{name}, {left.sum()} of {len(left)}: churncast, XGBoost {np.round(scores, 4).tolist()}")
    return scores


def oulad(folder: Path) -> bool:
    """The last term is cut at day 90, and scored on the next 60 days."""
    names = {"member_id": "id", "days": "duration", "withdrew": "left", "day": "t"}
    members, work = (
        pd.read_parquet(folder / f"oulad_{name}.parquet").rename(columns=names)
        for name in ("members", "submissions")
    )
    features = ["count(*)", count(30), "min(ago)", "avg(score)", "min(score)", "sum(weight)"]
    features += [
        "arg_min(score, ago)",
        "avg(days_late)",
        "arg_min(days_late, ago)",
        "max(is_banked)",
    ]
    is_last = members.pop("code_presentation") == "2014J"
    members["left"] = members.left.astype(bool)
    risks = landmark_risks(members, {"work": (work, features)}, is_last, 90, 60, step=15)
    (area, brier), _ = scored("OULAD", *risks)
    return check("ROC-AUC", area, 0.699, higher=True) & check("Brier score", brier, 0.056)


def nafld(folder: Path) -> bool:
    """A random third of the people are cut at two years, and scored on the next three."""
    names = {"futime": "duration", "status": "left", "days": "t"}
    members, labs, diagnoses = (
        pd.read_parquet(folder / f"nafld_{name}.parquet").rename(columns=names)
        for name in ("members", "labs", "diagnoses")
    )
    forms = "arg_min(value, ago)", "avg(value)", "min(ago)"
    of_labs = [f"{form} FILTER (test = '{test}')" for test in labs.test.unique() for form in forms]
    of_diagnoses = [f"min(ago) FILTER (event = '{event}')" for event in diagnoses.event.unique()]
    events = {
        "labs": (labs, [*of_labs, count(365)]),
        "diagnoses": (diagnoses, [*of_diagnoses, "count(*)", count(365)]),
    }
    is_tested = pd.Series(np.random.default_rng(0).random(len(members)) < 1 / 3)
    members["left"] = members.left.astype(bool)
    ours, peer = scored("NAFLD", *landmark_risks(members, events, is_tested, 730, 1095, step=365))
    return check("ROC-AUC", ours[0], peer[0], higher=True)


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    sets = {"warehouse": warehouse, "oulad": oulad, "nafld": nafld}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets))
    arguments = parser.parse_args()
    met = [sets[name](arguments.folder) for name in arguments.sets]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
