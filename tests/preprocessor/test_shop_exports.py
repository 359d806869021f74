"""Logs as shops and payment systems export them, and tables that only look like logs."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient

import churncast
from churncore.artifacts.manifest import read_manifest
from churncore.config import Columns, Settings, Transactions
from churncore.errors import ChurncastError
from churncore.events.opening import opened_log
from churncore.events.snapshots import OUTCOME
from churncore.execution.flow import Flow
from churncore.io.frames import as_part
from churncore.io.tables import parquet, parts
from churncore.io.tables.reading import open_source
from preprocessor.profiling.scan import PreprocessingJob
from preprocessor.transaction_log import snapshot_table
from serving.models.loading import load_predictor
from serving.online.http import build_app
from tests.businesses import AS_OF, TODAY, shop

LOG = {"time": "date", "amount": "amount", "window": 60}


def read(log, id="id", columns=None, **transactions):
    """Return what preprocessing learns of a log (a frame or a path), and its snapshots."""
    opened = [as_part(log)] if isinstance(log, pd.DataFrame) else open_source(str(log))
    roles = Columns(id=id, transactions=LOG | {"window": 60} | transactions, **(columns or {}))
    job = PreprocessingJob.of(opened, roles, Settings())
    taken = snapshot_table(Flow(), job.divided(), job, roles, None)
    table = parts.whole_table(taken.parts, taken.parts[0].schema.names)
    return taken.job.source_log, table.to_pandas()


def line_items(seed=0):
    """A line for each item, with the order's cells on every line, and on the first line only."""
    random = np.random.default_rng(seed)
    orders = shop(300)[0].assign(order=lambda log: "#" + log.index.astype(str))
    orders["channel"] = random.choice(["web", "app", "test"], len(orders))
    orders["status"] = random.choice(["paid", "voided"], len(orders), p=[0.9, 0.1])
    full = orders.loc[orders.index.repeat(random.integers(1, 5, len(orders)))]
    full = full.reset_index(drop=True).astype({"id": str})
    full["gift"] = random.choice(["", "wrapped", "card"], len(full))
    later = full.order.duplicated()
    sparse = full.copy()
    sparse.loc[later, ["id", "date", "amount", "channel", "status"]] = None
    return orders, full.assign(amount=full.amount.mask(later)), sparse


def with_failures(paid="Paid", failed="Failed"):
    """A log of purchases, and the same with failed attempts that go on after its end."""
    log = shop()[0]
    attempts = log.sample(frac=0.2, random_state=0)
    attempts["date"] += pd.Timedelta(days=20)
    return log, pd.concat([log.assign(status=paid), attempts.assign(status=failed)])


def billed(frequency="MS", after=0, customers=400):
    """Payments on shared billing days, with `after` rows of 0 for those who have left."""
    random = np.random.default_rng(0)
    days, rows = pd.date_range(end=TODAY, periods=40, freq=frequency), []
    for customer in range(customers):
        first, stay = random.integers(40), random.geometric(0.08)
        stayed = enumerate(days[first : first + stay + after])
        rows += [(customer, day, 20.0 if n < stay else 0.0) for n, day in stayed]
    return pd.DataFrame(rows, columns=["id", "date", "amount"])


@pytest.mark.parametrize("stored", ["frame", "csv", "parquet"])
def test_cells_on_the_first_line_only_give_the_snapshots_of_a_full_log(
    stored, tmp_path, monkeypatch
):
    orders, full, sparse = line_items()
    expected = read(full, order="order")[1]
    monkeypatch.setattr(parts, "batch_rows", lambda _: 101)
    monkeypatch.setattr(parquet, "_ROWS_IN_A_PART", 500)
    sparse.to_csv(tmp_path / "log.csv", index=False)
    pq.write_table(pa.table(sparse), tmp_path / "log.parquet", row_group_size=250)
    log, found = read(sparse if stored == "frame" else tmp_path / f"log.{stored}", order="order")
    assert log.counts["transactions"] == (orders.status == "paid").sum()
    assert "gift" not in log.log.transactions.order_columns
    pd.testing.assert_frame_equal(found, expected)


def test_where_sees_the_orders_cells_on_every_line_and_the_total_counts_once():
    orders, _, sparse = line_items()
    wanted = orders.query("channel != 'test' and amount > 10 and status == 'paid'")
    log, found = read(sparse, order="order", columns={"where": "channel <> 'test' AND amount > 10"})
    assert log.counts["line_items_grouped"] == sparse.order.isin(wanted.order).sum() - len(wanted)
    days_ago = found[OUTCOME.censor_time]
    today = found[days_ago == 0].set_index("id").spend_ever
    spent = wanted[wanted.date.dt.date <= log.log.as_of].groupby(wanted.id.astype(str)).amount.sum()
    assert today.to_numpy() == pytest.approx(spent[today.index].to_numpy(), rel=1e-5)


def test_a_guests_order_does_not_take_the_customer_of_the_order_above():
    log = {"order": ["a", "a", "b", "b", "", ""], "id": ["7", "", "", "", "8", ""]}
    settings = {"time": "date", "order": "order", "order_columns": ["id"]}
    (part,) = opened_log([as_part(log)], Columns(id="id", transactions=settings))
    assert next(part.read(["id"])).cells["id"].to_pylist() == ["7", "7", "", "", "8", ""]


@pytest.mark.parametrize(
    "words",
    [("Paid", "Failed"), ("wc-completed", "wc-cancelled"), ("", "DECLINED"), ("settled", "void")],
)
def test_failed_rows_are_no_purchases_and_do_not_move_the_as_of_date(words):
    clean, attempts = with_failures(*words)
    log, found = read(attempts)
    assert log.log.as_of == read(clean)[0].log.as_of
    assert log.shard_files.dropped.counts == {"failed or void": len(attempts) - len(clean)}
    assert any("status: false" in note for note in log.notes)
    pd.testing.assert_frame_equal(found, read(clean)[1])


def test_the_status_can_be_named_or_switched_off():
    clean, attempts = with_failures()
    attempts = attempts[attempts.date <= TODAY]
    assert read(attempts, status=False)[0].counts["transactions"] == len(attempts)
    renamed = attempts.rename(columns={"status": "reply"})
    assert read(renamed, status="reply")[0].counts["transactions"] == len(clean)
    with pytest.raises(ChurncastError, match="no column 'replies'"):
        read(renamed, status="replies")
    with pytest.raises(ChurncastError, match="every row is failed"):
        read(clean.assign(reply="failed"), status="reply")


@pytest.mark.parametrize("staying", ["active", "paid"])
def test_a_customers_own_status_is_not_that_of_their_payments(staying):
    log, last = shop()
    log["status"] = np.where(last[log.id - 1] > 0, "cancelled", staying)
    assert read(log)[0].counts["transactions"] == len(log)


def test_a_model_that_stores_no_layout_reads_a_log_as_it_is():
    stored = Transactions(time="date", order="order")
    assert not {"status", "order_columns", "is_log"} & stored.model_dump().keys()
    raw = [as_part(line_items()[2])]
    assert opened_log(raw, Columns(id="id", transactions=stored)) == raw


def test_every_interface_fills_orders_and_leaves_out_failed_rows(tmp_path, config_for, caplog):
    _, full, sparse = line_items()
    sparse.to_csv(tmp_path / "log.csv", index=False)
    data = {"id": "id", "transactions": LOG | {"order": "order"}}
    config = config_for(tmp_path / "log.csv", data)
    churncast.run(config)
    model, folder = churncast.load(config.output), f"{config.output}/model"
    batch = pd.read_csv(f"{config.output}/predictions.csv").churn_60.tolist()
    assert model.predict(sparse).churn_60.tolist() == pytest.approx(batch, abs=1e-5)
    paid = model.predict(full.query("status == 'paid'").drop(columns="status"))
    assert "no column 'status'" in caplog.text
    assert paid.churn_60.tolist() == pytest.approx(batch, abs=1e-5)
    lines = json.loads(sparse.to_json(orient="records", date_format="iso"))
    client = TestClient(build_app(load_predictor(folder, read_manifest(folder))))
    reply = client.post("/predict", json={"instances": lines, "parameters": {"as_of": str(AS_OF)}})
    found = [row["churn_60"] for row in reply.json()["predictions"]]
    assert found == pytest.approx(batch, abs=1e-5)


@pytest.mark.parametrize(("frequency", "after"), [("MS", 99), ("ME", 1), ("W", 99)])
def test_a_table_of_periods_is_refused_unless_overruled(frequency, after):
    table = billed(frequency, after)
    with pytest.raises(ChurncastError, match=r'periods: \{time: "date", amount: "amount"\}'):
        read(table)
    assert read(table, is_log=True)[0].counts["transactions"] == len(table)


def test_a_table_of_periods_with_a_flag_is_refused():
    table = billed(after=99)
    with pytest.raises(ChurncastError, match='active: "is_active"'):
        read(table.assign(is_active=table.amount > 0, amount=20.0))


def test_paid_periods_are_refused_even_if_their_end_is_excluded():
    log = billed().assign(expires=lambda log: log.date + pd.DateOffset(months=1))
    with pytest.raises(ChurncastError, match=r'subscriptions: \{start: "date", end: "expires"\}'):
        read(log, columns={"exclude": ["expires"]})


def test_honest_logs_are_not_refused():
    payments, orders = billed(), shop()[0]
    random = np.random.default_rng(0)
    for log in (
        payments,
        payments.assign(amount=payments.amount.where(payments.id.duplicated(), 0)),  # free trials
        payments.assign(amount=payments.amount * (random.random(len(payments)) > 0.1)),
        payments.assign(due_date=payments.date + pd.Timedelta(days=30)),
        payments.assign(card_expiry=payments.groupby("id").date.transform("max")),
        payments.assign(sales_date=payments.date, cancelled_at=pd.NaT, wait=pd.Timedelta(days=1)),
        orders.assign(delivery_status=np.where(orders.index % 9, "delivered", "failed")),
        orders.assign(arrived=orders.date + pd.to_timedelta(orders.index % 14, "D")),
        orders.assign(warranty_ends=orders.date + pd.Timedelta(days=30)),
    ):
        assert read(log)[0].counts["transactions"] == len(log)
    discounted = payments.assign(discount_amount=5.0 * ~payments.id.duplicated(), sales_day=TODAY)
    assert read(discounted, amount=None)[0].counts["transactions"] == len(payments)


def test_the_shop_exports_give_their_known_counts(exports):
    for amount in ("Total", "Lineitem quantity * Lineitem price"):
        settings = {"time": "Paid at", "order": "Name", "amount": amount}
        log = read(exports / "orders_with_line_items.csv.gz", "Email", **settings)[0]
        assert (log.counts["customers"], log.counts["transactions"]) == (900, 9007)
    settings = {"time": "Created date (UTC)", "amount": "Amount"}
    log = read(exports / "failed_payments.csv.gz", "Customer ID", **settings)[0]
    assert (log.counts["transactions"], log.counts["customers_churned"]) == (14_933, 684)
    settings = {"time": "order_date", "amount": "order_total", "order": "order_id"}
    log = read(exports / "guests_are_zero.csv.gz", "customer_id", **settings)[0]
    assert log.counts["customers"] == 900
    log = read(exports / "one_future_row.csv.gz", "customer_id")[0]
    assert log.counts["customers"] - log.counts["customers_churned"] == 405


@pytest.mark.parametrize(
    ("name", "id", "time", "amount", "kind"),
    [
        ("mrr_by_month", "customer_id", "date_month", "mrr", "periods"),
        ("mrr_by_month", "customer_id", "date_month", None, "periods"),
        ("mrr_with_flags", "customer_id", "date_month", "mrr", "periods"),
        ("payments_with_expiry", "msno", "transaction_date", "actual_amount_paid", "subscriptions"),
        ("plan_changes", "account_id", "start_date", None, "subscriptions"),
    ],
)
def test_the_billing_exports_are_refused_as_logs(exports, name, id, time, amount, kind):
    with pytest.raises(ChurncastError, match=rf"Use data\.{kind}"):
        read(exports / f"{name}.csv.gz", id, time=time, amount=amount)
