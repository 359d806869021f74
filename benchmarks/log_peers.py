"""Other ways to score a log. Each takes `customer`, `day` and `amount`, in pandas."""

from contextlib import redirect_stdout, suppress

import numpy as np
import pandas as pd
from lifetimes import BetaGeoFitter
from lifetimes.utils import ConvergenceError
from lightgbm import LGBMClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from xgboost import XGBClassifier

GRID = {
    "min_child_weight": [1, 5, 10],
    "max_depth": [3, 4, 5],
    "learning_rate": [0.001, 0.01, 0.1],
    "n_estimators": [50, 100, 150, 200],
}


def by_groupby_apply(
    log: pd.DataFrame, dates: list[int], window: int, lookback: int
) -> pd.DataFrame:
    """The notebook's way: a copy of the log for each date, and a Python call for each snapshot."""

    def snapshot(rows: pd.DataFrame) -> pd.DataFrame | None:
        past = rows[rows["offset"] <= 0]
        if past.empty:
            return None
        amounts = past["amount"]
        values = {"total": amounts.sum(), "count": amounts.count(), "mean": amounts.mean()}
        for days in (30, 60, 90):
            values[f"count_{days}"] = amounts[past["offset"] >= -days].count()
            values[f"ratio_{days}"] = values[f"count_{days}"] / values["count"]
        return pd.DataFrame(values | {"churned": len(past) == len(rows)}, index=[0])

    copies = pd.concat(log.assign(date=date, offset=log["day"] - date) for date in dates)
    near = copies[(copies["offset"] > -lookback) & (copies["offset"] <= window)]
    return near.groupby(["customer", "date"])[["amount", "offset"]].apply(snapshot)


def nine_features(log: pd.DataFrame, date: int, lookback: int) -> pd.DataFrame:
    """The same features for one date, without the wait."""
    past = log[log["day"].between(date - lookback + 1, date)]
    features = past.groupby("customer")["amount"].agg(["sum", "count", "mean"])
    for days in (30, 60, 90):
        features[f"count_{days}"] = (past["day"] >= date - days).groupby(past["customer"]).sum()
        features[f"ratio_{days}"] = features[f"count_{days}"] / features["count"]
    return features


def rich_features(log: pd.DataFrame, date: int, lookback: int) -> pd.DataFrame:
    """The nine, and recency, age, totals and gaps."""
    past = log[log["day"] <= date]
    days = past.drop_duplicates(["customer", "day"]).sort_values("day")
    by_day = days.assign(gap=days.groupby("customer")["day"].diff()).groupby("customer")
    more = {
        "recency": date - by_day["day"].max(),
        "age": date - by_day["day"].min(),
        "days": by_day.size(),
        "ever": past.groupby("customer")["amount"].sum(),
        "gap": by_day["gap"].mean(),
        "gap_deviation": by_day["gap"].std(),
        "last_gap": by_day["gap"].last(),
    }
    features = nine_features(log, date, lookback).join(pd.DataFrame(more))
    return features.assign(overdue=features["recency"] / features["gap"])


def churned(log: pd.DataFrame, customers: pd.Index, date: int, window: int) -> np.ndarray:
    """Who buys nothing in the window after the date."""
    return ~customers.isin(log.loc[log["day"].between(date + 1, date + window), "customer"])


def scores(log: pd.DataFrame, date: int, window: int, lookback: int) -> dict[str, pd.Series]:
    """Each peer's risk for the customers who are active on the date, from the log up to it."""
    log = log[log["day"] <= date]
    dates = range(date - window, log["day"].min() + lookback // 2, -30)

    def boosted(features: object, model: object) -> pd.Series:
        tables = {then: features(log, then, lookback) for then in dates}
        labels = [churned(log, table.index, then, window) for then, table in tables.items()]
        model.fit(pd.concat(tables.values()), np.concatenate(labels))
        today = features(log, date, lookback)
        return pd.Series(model.predict_proba(today)[:, 1], today.index)

    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(XGBClassifier(), GRID, scoring="roc_auc", cv=folds)
    light = LGBMClassifier(
        n_estimators=200, learning_rate=0.03, num_leaves=8, min_child_samples=50, verbose=-1
    )
    rich = rich_features(log, date, 10_000)
    summary = rich["days"] - 1, (rich["age"] - rich["recency"]) / 7, rich["age"] / 7
    for penalty in (0, 0.001, 0.01, 0.1):  # the least that converges
        with suppress(ConvergenceError), redirect_stdout(None), np.errstate(all="ignore"):
            buying = BetaGeoFitter(penalty).fit(*summary)
            break
    return {
        "recency": rich["recency"],
        "nine features, XGBoost": boosted(nine_features, search),
        "BG/NBD": -buying.predict(window / 7, *summary).fillna(0),
        "rich features, LightGBM": boosted(rich_features, light),
    }
