"""Accuracy on two public transaction logs, out of time, beside four peers."""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import brier_score_loss, roc_auc_score

import churncast
from benchmarks import log_peers

SEEDS = 3
# The columns; the date, window and lookback; and the best AUC and Brier score known before.
LOGS = {
    "cdnow.txt": (
        {"id": "customer_id", "time": "date", "amount": "dollar_value"},
        ("1998-03-02", 120, 180),
        (0.724, 0.2102),
    ),
    "online_retail.parquet": (
        {
            "id": "CustomerID",
            "time": "InvoiceDate",
            "amount": "Quantity * UnitPrice",
            "order": "InvoiceNo",
        },
        ("2011-09-09", 90, 120),
        (0.744, 0.1910),
    ),
}


def read(path: Path, roles: dict[str, str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The file as it is, and its purchases as the peers take them."""
    if path.suffix == ".parquet":
        raw = pd.read_parquet(path)
    else:
        raw = pd.read_csv(path, sep=r"\s+", parse_dates=[roles["time"]])
    day = (raw[roles["time"]].dt.normalize() - pd.Timestamp(0)).dt.days
    lines = pd.DataFrame(
        {"customer": raw[roles["id"]], "day": day, "amount": raw.eval(roles["amount"])}
    )
    lines["order"] = raw[roles["order"]] if "order" in roles else raw.index
    orders = lines.groupby(["customer", "day", "order"], as_index=False)["amount"].sum()
    return raw, orders[orders["amount"] >= 0]


def ours(
    raw: pd.DataFrame, roles: dict[str, str], window: int, lookback: int, seed: int
) -> pd.Series:
    """The predictions of a whole default run on a file that ends at the date."""
    with tempfile.TemporaryDirectory() as folder:
        raw.to_parquet(f"{folder}/log.parquet")
        settings = {key: name for key, name in roles.items() if key != "id"}
        settings |= {"window": window, "lookback": lookback}
        data = {"source": f"{folder}/log.parquet", "id": roles["id"], "transactions": settings}
        run = churncast.run({"data": data, "seed": seed, "output": f"{folder}/out"})
        return pd.read_csv(run.predictions, index_col=0)[f"churn_{window}"]


def main() -> None:
    """Run the benchmark, and fail if a peer, or a figure known before, is better."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    options = parser.parse_args()
    logging.getLogger("churncast").setLevel("WARNING")
    met = []
    for name, (roles, (date, window, lookback), best) in LOGS.items():
        raw, log = read(options.folder / name, roles)
        day = (pd.Timestamp(date) - pd.Timestamp(0)).days
        active = log_peers.nine_features(log, day, lookback).index
        left = log_peers.churned(log, active, day, window)
        print(f"{name}: {len(active):,} active on {date}, {left.mean():.1%} churn")
        figures = [best]
        peers = {} if options.alone else log_peers.scores(log, day, window, lookback)
        for peer, risk in peers.items():
            brier = brier_score_loss(left, risk[active]) if "," in peer else np.nan
            figures.append((roc_auc_score(left, risk[active]), brier))
            print(f"  {peer}: AUC {figures[-1][0]:.4f}, Brier {brier:.4f}")
        past = raw[raw[roles["time"]].dt.normalize() <= date]
        risks = [ours(past, roles, window, lookback, seed)[active] for seed in range(SEEDS)]
        own = np.array([(roc_auc_score(left, r), brier_score_loss(left, r)) for r in risks])
        (auc, brier), bar = own.mean(axis=0), np.array(figures)
        met.append(auc >= bar[:, 0].max() and brier <= np.nanmin(bar[:, 1]))
        print(f"  churncast: AUC {auc:.4f}, Brier {brier:.4f} (seeds: {own.round(4).tolist()})")
        print(f"  its mean risk: {np.mean(risks):.1%}")
        print(f"  known before: {best}, {'met' if met[-1] else 'MISSED'}", flush=True)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
