import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import churncast
from churncast import simulation
from churncast.report.printing import backtest_text
from churncore.config.loading import load_config
from churncore.errors import ChurncastError

TODAY = pd.Timestamp(simulation.AS_OF)
DATES = {"id": "customer_id", "subscriptions": {"start": "start_date", "end": "end_date"}}
QUICK = {"model": {"members": 1}}


def outcomes(customers, day, horizon):
    """Whether each customer who was active on a day left within the horizon."""
    day, customers = pd.Timestamp(day), customers.set_index("customer_id")
    active = customers[(customers.start_date <= day) & ~(customers.end_date <= day)]
    return (active.end_date - day).dt.days <= horizon


def check_counts(table, customers):
    for row in table.itertuples():
        left = outcomes(customers, row.as_of, row.horizon)
        assert (row.customers, row.leavers) == (len(left), left.sum())


def test_events_are_replayed_beside_boosting_and_the_users_scores(business_run, business, tmp_path):
    random, days = np.random.default_rng(0), [TODAY - pd.Timedelta(days=d) for d in (180, 90)]
    ids = business["customers"].customer_id
    scores = pd.concat(
        pd.DataFrame({"customer_id": ids, "as_of": day, "score": random.random(len(ids)) / 4})
        for day in (*days, TODAY)
    )
    scores.to_csv(tmp_path / "own.csv", index=False)
    settings = [f"output={tmp_path / 'out'}", "model.members=1", "backtest.dates=2"]
    settings.append(f"backtest.scores={tmp_path / 'own.csv'}")
    result = churncast.backtest(load_config(business_run / "config.yaml", settings))
    table = pd.read_csv(result.path, parse_dates=["as_of"])
    assert (table.as_of.unique().tolist(), len(table)) == (days, 2 * 2 * 5)
    check_counts(table, business["customers"])

    for row in table.query("model == 'your scores'").itertuples():
        left = outcomes(business["customers"], row.as_of, row.horizon)
        own = scores[scores.as_of == row.as_of].set_index("customer_id").score[left.index]
        assert row.roc_auc == pytest.approx(roc_auc_score(left, own), abs=1e-5)
        assert row.brier == pytest.approx(brier_score_loss(left, own), abs=1e-5)
        assert row.leavers_in_top == pytest.approx(left[own.nlargest(150).index].sum())
    means = {mean.model: mean for mean in result.means if mean.horizon == 30}
    assert means["your scores"].leads["roc_auc"].low > 0.2
    assert means["tenure alone"].leads["roc_auc"].low > 0.1
    assert means["gradient boosting"].metrics["roc_auc"] > 0.75
    assert "churn_30, gradient boosting" in backtest_text(result)


def test_a_model_knows_nothing_from_after_its_date(simulated, config_for, tmp_path):
    customers = simulated(3000).drop(["active"]).to_pandas(date_as_object=False)
    day = TODAY - pd.Timedelta(days=90)
    # After that day, half of those who started before it leave at once.
    exodus = ~(customers.end_date <= day) & (customers.start_date < day) & (customers.index % 2 > 0)
    customers.loc[exodus, "end_date"] = day + pd.to_timedelta(1 + customers.index[exodus] % 20, "D")
    customers.to_csv(tmp_path / "customers.csv", index=False)
    settings = {"horizons": [30, 90], "backtest": {"dates": 1}, **QUICK}
    result = churncast.backtest(config_for(tmp_path / "customers.csv", DATES, **settings))
    table = pd.read_csv(result.path)
    check_counts(table, customers)
    assert (table.expected < 0.35 * table.leavers).all()


def test_a_log_is_replayed(save, config_for, tmp_path):
    log = save(pa.Table.from_batches(simulation.transactions(600)), tmp_path / "log.csv")
    data = {"id": "customer_id", "transactions": {"time": "date", "window": 60}}
    result = churncast.backtest(config_for(log, data, backtest={"dates": 1}, **QUICK))
    row, lines = pd.read_csv(result.path).iloc[0], pd.read_csv(log, parse_dates=["date"])
    days = (lines.date - pd.Timestamp(row.as_of)).dt.days
    before, after = (set(lines.customer_id[days.between(*span)]) for span in ((-59, 0), (1, 60)))
    assert (row.model, row.customers, row.leavers) == (
        "churncast",
        len(before),
        len(before - after),
    )


def test_a_table_without_dates_or_a_past_is_refused(simulated, save, config_for, tmp_path):
    durations = {"durations": {"duration": "tenure", "event": "churned"}}
    with pytest.raises(ChurncastError, match="needs dates"):
        churncast.backtest(config_for("configs/data/durations.csv", durations))
    few = save(simulated(50), tmp_path / "few.csv")
    with pytest.raises(ChurncastError, match="No past date"):
        churncast.backtest(config_for(few, DATES, horizons=[30]))
