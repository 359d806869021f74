import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient
from sklearn.metrics import roc_auc_score

import churncast
from churncast import simulation
from churncast.jobs import windows
from churncast.jobs.predict import predict as predict_job
from churncore.artifacts.manifest import read_manifest
from churncore.config import Columns, Settings
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.io.frames import as_part
from churncore.io.tables import shards
from churncore.io.tables.join import Lookup
from preprocessor.in_memory import prepare
from serving.models.loading import load_predictor
from serving.online.http import build_app

LOG = {"time": "date", "amount": "amount", "window": 90}


def shop(customers=600, seed=0):
    table = pa.Table.from_batches(simulation.transactions(customers, seed))
    return table.to_pandas(date_as_object=False)


def prepared(log, attributes=None, split=None, columns=None, **transactions):
    lookup = None if attributes is None else Lookup([as_part(attributes)], "customer_id")
    roles = Columns(id="customer_id", transactions=LOG | transactions, **(columns or {}))
    summary, splits = prepare(as_part(log), roles, Settings(split=split or {}), lookup)
    frames = {k: pa.Table.from_batches(s.batch for s in v).to_pandas() for k, v in splits.items()}
    return summary, frames


def test_training_sees_no_outcome_after_the_first_test_snapshot():
    summary, splits = prepared(shop())
    assert (summary.as_of - summary.tested_from).days == 90
    assert set(splits["test"].censor_time) == {90}
    # What training knows is what a log that ends on the test date would give.
    past = shop().query("date <= @summary.tested_from.isoformat()")
    _, known = prepared(past, split={"test": 0}, as_of=summary.tested_from)
    columns = ["id", "duration", "event", "censor_time", "days_since_last", "recent_spend"]
    for name in ("train", "validation"):
        pd.testing.assert_frame_equal(
            splits[name][columns],
            known[name][columns].query("censor_time > 0").reset_index(drop=True),
        )
    assert not set(splits["train"].id) & set(splits["validation"].id)
    assert splits["refit"].censor_time.min() < 30


def test_the_summary_counts_what_a_real_log_holds():
    log = shop().assign(order=lambda frame: frame.index, quantity=1.0)
    log = log[log.amount > 0]
    same_day = log.duplicated(["customer_id", "date"]).sum()
    extra = [
        log[:30].assign(amount=-0.01),  # a discount within an order
        log[:20].assign(order=-1 - np.arange(20), quantity=-1.0),
        log[:10].assign(customer_id=None),
    ]
    summary, _ = prepared(pd.concat([log, *extra]), amount="quantity * amount", order="order")
    assert summary.dropped == {"no customer": 10}
    assert (
        summary.log
        | {
            "transactions": len(log),
            "line_items_grouped": 30,
            "returns": 20,
            "same_day_purchases": same_day,
            "rows_with_no_customer": 10,
            "rows_on_unfinished_last_day": 0,
        }
        == summary.log
    )


@pytest.mark.parametrize("written", [None, "%Y-%m-%d %H:%M", "%d %b %Y %I:%M %p"])
@pytest.mark.parametrize(("closing", "as_of"), [(18, 31), (13, 30)])
def test_a_last_day_that_stops_early_is_not_trained_on(written, closing, as_of):
    log = shop(4000)
    log["date"] += pd.to_timedelta(np.random.default_rng(0).uniform(8, 18, len(log)), "h")
    log = log[log.date < pd.Timestamp(2025, 12, 31, closing - 1, 59)]
    summary, _ = prepared(log.assign(date=log.date.dt.strftime(written)) if written else log)
    assert summary.as_of.day == as_of
    assert summary.log["rows_on_unfinished_last_day"] == (log.date > f"2025-12-{as_of} 23:59").sum()


def test_a_short_history_is_refused_with_the_longest_window_that_works():
    with pytest.raises(ChurncastError, match=r"longest window that would work is (\d+)") as error:
        prepared(shop(), window=400)
    longest = int(str(error.value).split("would work is ")[1].split()[0])
    assert prepared(shop(), window=longest)[1]["train"].censor_time.max() >= longest
    with pytest.raises(ChurncastError, match="too short"):
        prepared(shop(), window=longest + 1)


def test_snapshots_do_not_depend_on_the_order_of_rows_or_on_shards(monkeypatch):
    one = prepared(shop())[1]["refit"]
    monkeypatch.setattr(shards, "_ROWS_IN_A_SHARD", 500)
    many = prepared(shop().sample(frac=1, random_state=0))[1]["refit"]
    one, many = (
        frame.astype({"latest_channel": str}).sort_values(["id", "censor_time"], ignore_index=True)
        for frame in (one, many)
    )
    pd.testing.assert_frame_equal(one, many)


def test_columns_that_know_the_future_are_left_out():
    log = shop(1500).assign(row=lambda frame: frame.index)
    by_customer = log.groupby("customer_id")
    log["lifetime_value"] = by_customer.amount.transform("sum")
    attributes = pd.DataFrame(
        {
            "orders": by_customer.size(),
            "status": np.where(by_customer.date.max() < "2025-10-15", "gone", "active"),
            "age": by_customer.amount.first().astype(int) % 40 + 20,
        }
    )
    summary, splits = prepared(log, attributes[:1200].reset_index())
    assert {"orders", "status", "row", "mean lifetime_value"} <= summary.left_out.keys()
    assert {"age", "latest channel"} <= set(summary.features)
    assert splits["refit"].id.nunique() == prepared(log)[1]["refit"].id.nunique()
    assert splits["refit"].age.isna().any()


def test_a_log_of_billing_days_is_learnt_at_the_point_of_the_cycle_that_is_scored():
    random = np.random.default_rng(0)
    months, first = (
        pd.date_range("2023-01-01", periods=24, freq="MS"),
        random.integers(24, size=1500),
    )
    stays = zip(first, first + random.geometric(0.08, 1500), strict=True)
    log = pd.DataFrame(
        [(n, day) for n, (a, b) in enumerate(stays) for day in months[a:b]], columns=["id", "day"]
    )
    found = churncast.fit(log, id="id", time="day", window=60, model={"members": 2}).predict(log)
    assert found.churn_60[found.days_since_last == 0].mean() == pytest.approx(0.08, abs=0.03)


def test_ids_saved_as_floats_and_negative_purchases_are_not_misread():
    log = shop().astype({"customer_id": str})
    mixed = log.assign(customer_id=log.customer_id + np.where(log.index % 2, ".0", ""))
    assert prepared(mixed)[0].log == prepared(log)[0].log
    with pytest.raises(ChurncastError, match="most amounts are negative"):
        prepared(log.assign(amount=-log.amount))
    assert (
        prepared(log.assign(amount=-log.amount), amount="amount * -1")[0].log
        == prepared(log)[0].log
    )


def test_cdnow_gives_the_known_window_table(real_data, config_for):
    data = {"id": "customer_id", "transactions": {"time": "date", "amount": "dollar_value"}}
    table = windows.choose_window(config_for(real_data / "cdnow.txt", data)).windows
    shares = [99.8, 98.1, 95.0, 91.4, 87.6, 83.4, 79.9, 77.3, 74.7, 72.4, 70.6, 69.0]
    assert table.cohort == 23_570
    assert [round(100 * one.churned, 1) for one in table.candidates] == shares


def test_the_share_that_comes_back_is_that_of_steady_buyers(config_for, tmp_path):
    """Those who buy at random every 200 days come back at that rate, however long the silence."""
    random = np.random.default_rng(0)
    days = pd.to_datetime(random.integers(19_000, 19_800, 40_000), unit="D")
    log = pd.DataFrame({"id": random.integers(10_000, size=len(days)), "date": days})
    log.to_csv(tmp_path / "log.csv", index=False)
    config = config_for(tmp_path / "log.csv", {"id": "id", "transactions": {"time": "date"}})
    table = windows.choose_window(config).windows
    expected = 1 - np.exp(-table.followed / 200)
    assert [one.come_back for one in table.candidates] == pytest.approx([expected] * 12, abs=0.03)
    assert (
        table.window
        == prepared(log.rename(columns={"id": "customer_id"}), amount=None, window=None)[
            0
        ].table.windows[0]
    )


def test_a_run_scores_each_active_customer_and_lists_the_churned(shop_run):
    log = pd.read_csv(shop_run / "log.csv", parse_dates=["date"]).query("amount >= 0")
    silent = (log.date.max() - log.groupby("customer_id").date.max()).dt.days
    predictions = pd.read_csv(
        shop_run / "out/predictions.csv", index_col="customer_id"
    ).sort_index()
    assert predictions.days_since_last.to_dict() == silent[silent < 90].to_dict()
    lines = pd.read_csv(shop_run / "log.csv").query("date > '2025-10-02'")
    net = lines.groupby("customer_id").amount.sum().clip(lower=0)[predictions.index]
    assert predictions.recent_spend.to_numpy() == pytest.approx(net.to_numpy(), abs=1e-3)
    assert set(pd.read_csv(shop_run / "out/churned.csv").customer_id) == set(
        silent.index[silent >= 90]
    )
    once = log.groupby("customer_id").date.nunique()[predictions.index] == 1
    assert predictions.note.fillna("").str.contains("one purchase").tolist() == once.tolist()
    assert once.any()
    assert json.loads((shop_run / "out/metrics.json").read_text())["concordance"]["model"] > 0.7


def test_churn_is_the_chance_of_no_purchase_in_the_window(shop_run):
    log = shop(3000, seed=1)
    attributes = pd.read_csv(shop_run / "customers.csv")
    found = churncast.load(shop_run / "out").predict(log, attributes, as_of="2025-10-02")
    buyers = log.query("date > '2025-10-02' and amount >= 0").customer_id
    churned = ~found.customer_id.isin(buyers)
    assert found.churn_90.mean() == pytest.approx(churned.mean(), abs=0.04)
    assert roc_auc_score(churned, found.churn_90) > roc_auc_score(churned, found.days_since_last)


def test_every_interface_scores_a_log_alike(shop_run, tmp_path):
    log, attributes = (pd.read_csv(shop_run / name) for name in ("log.csv", "customers.csv"))
    batch = pd.read_csv(shop_run / "out/predictions.csv")
    assert churncast.load(shop_run / "out").predict(
        log, attributes
    ).churn_90.tolist() == pytest.approx(batch.churn_90.tolist())
    model, some = str(shop_run / "out/model"), batch[:5]
    lines = log[log.customer_id.isin(some.customer_id)].merge(attributes, how="left")
    body = {
        "instances": json.loads(lines.to_json(orient="records")),
        "parameters": {"as_of": "2025-12-31"},
    }
    client = TestClient(build_app(load_predictor(model, read_manifest(model))))
    reply = pd.DataFrame(client.post("/predict", json=body).json()["predictions"])
    assert reply.customer_id.tolist() == some.customer_id.tolist()
    assert reply.churn_90.tolist() == pytest.approx(some.churn_90.tolist())
    with pytest.raises(ChurncastError, match="nobody is active"):
        churncast.load(model).predict(log, attributes, as_of="2030-01-01")
    with pytest.raises(ChurncastError, match=r"'region'.*--customers"):
        predict_job(model, str(shop_run / "log.csv"), str(tmp_path / "p.csv"), Request())


def test_attributes_join_a_table_of_durations_and_lose_nobody():
    customers = pd.DataFrame(
        {"id": np.arange(200.0), "t": np.arange(200) % 7, "e": np.arange(200) % 3 == 0}
    )
    attributes = pd.DataFrame({"id": [f"{n}.0" for n in range(150)], "tier": ["a", "b"] * 75})

    def tiers(attributes):
        columns = Columns(id="id", durations={"duration": "t", "event": "e"})
        settings = Settings(split={"validation": 0, "test": 0})
        _, splits = prepare(
            as_part(customers), columns, settings, Lookup([as_part(attributes)], "id")
        )
        return splits["train"][0].batch["tier"].to_pylist()

    assert tiers(attributes[::-1]) == ["a", "b"] * 75 + [""] * 50
    with pytest.raises(ChurncastError, match=r"two rows for '3'.*'tier'"):
        tiers(pd.concat([attributes, attributes[3:4].assign(tier="c")]))
    with pytest.raises(ChurncastError, match="none of the customers"):
        tiers(attributes.assign(id="C" + attributes.id))
