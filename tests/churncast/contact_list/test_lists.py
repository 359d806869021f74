"""The contact list is safe to act on, and no old result passes for a current one."""

import json
import shutil
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import churncast
from churncast.jobs.decide import decide as decide_job
from churncast.jobs.evaluate import evaluate as evaluate_job
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncast.jobs.run import run as run_job
from churncast.jobs.train import train as train_job
from churncast.report import printing
from churncore.config.loading import load_config
from churncore.errors import ChurncastError
from churncore.splits.id_hashing import hash_ids
from tests.businesses import DATES, TODAY, business, shop

PLAIN = {"horizon": 30, "value": 1000, "cost": 1, "save_rate": 0.4}
QUICK = {"model": {"members": 1, "hidden": []}, "training": {"epochs": 2}}


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "job")


@pytest.fixture
def customers(trained):
    return pd.read_csv(trained / "customers.csv")


@pytest.fixture
def decide(folder):
    def run(table=None, *settings, **decision):
        settings = [f"decision={json.dumps(PLAIN | decision)}", *settings]
        if table is not None:
            table.to_parquet(folder / "new.parquet")
            settings.append("data.source=new.parquet")
        decided = decide_job(load_config(folder / "config.yaml", settings))
        return decided, pd.read_csv(decided.actions, dtype={"customer_id": str})

    return run


def held_out(actions):
    return set(actions.customer_id[actions.action == "holdout"])


def test_float_ids_are_suppressed_and_shown_in_full(decide, customers, tmp_path):
    numbers = 39_999_990_000 + np.arange(len(customers))
    table = customers.assign(customer_id=numbers.astype(float))
    listed = decide(table)[1].customer_id
    assert len(listed) > 100
    assert set(listed) <= set(numbers.astype(str))
    pd.DataFrame({"customer_id": numbers}).to_csv(tmp_path / "all.csv", index=False)
    assert decide(table, suppress=str(tmp_path / "all.csv"))[1].empty


def test_a_logs_accented_ids_are_suppressed_in_either_encoding(shop_run, tmp_path):
    folder = shutil.copytree(shop_run, tmp_path / "shop")
    for name in ("log.csv", "customers.csv"):
        table = pd.read_csv(folder / name)
        table["customer_id"] = "e\u0301" + table.customer_id.astype(str)
        table.to_csv(folder / name, index=False)
    for form in ("NFC", "NFD"):
        ids = [unicodedata.normalize(form, f"\u00e9{number}") for number in range(1, 1501)]
        (folder / "all.txt").write_text("\n".join(ids), encoding="utf-8")
        decision = "decision={value: 100, cost: 1, save_rate: 0.3, suppress: all.txt}"
        plan = decide_job(load_config(folder / "config.yaml", [decision])).plan
        assert (plan.portfolio.policy.contacted, plan.suppressed) == (0, plan.outlook.active)


def test_a_list_of_ids_that_a_spreadsheet_has_rounded_is_refused(decide, tmp_path):
    (tmp_path / "barred.csv").write_text("customer_id\n3.99999E+10\n")
    with pytest.raises(ChurncastError, match="has lost its last digits"):
        decide(suppress=str(tmp_path / "barred.csv"))


@pytest.mark.parametrize("name", ["end_date", "start_date", "customer_id", "active"])
def test_a_column_that_defined_the_outcome_must_be_there(decide, customers, name):
    with pytest.raises(ChurncastError, match=f"no column '{name}', which was the"):
        decide(customers.rename(columns={name: "renamed"}))


def test_ends_in_another_column_stop_the_list(decide, customers):
    moved = customers.assign(cancelled_on=customers.end_date, end_date=None, active=True)
    with pytest.raises(ChurncastError, match="'cancelled_on' seems to hold end dates"):
        decide(moved)


def test_a_later_exports_row_closes_an_earlier_one(decide, customers):
    earlier = customers.assign(end_date=None, active=True)
    actions = decide(pd.concat([customers, earlier]), cost=0)[1]
    assert set(actions.customer_id) == set(customers.customer_id[customers.active])


@pytest.mark.parametrize("form", ['"{:,}"', '"=""{}"""', "'{}"])
def test_ids_as_a_spreadsheet_writes_them_are_suppressed(decide, customers, tmp_path, form):
    numbers = 40_000_000_000 + np.arange(len(customers))
    (tmp_path / "barred").mkdir()
    for name, half in zip("ab", np.split(numbers, 2), strict=True):  # Neither has a header.
        (tmp_path / f"barred/{name}.csv").write_text("\n".join(map(form.format, half)))
    table = customers.assign(customer_id=numbers)
    assert decide(table, suppress=str(tmp_path / "barred"))[1].empty


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("email\na@example.com\nb@example.com\n", "are not written like theirs"),
        ("customer_id\n123456789012345000\n", "has lost its last digits"),
    ],
)
def test_a_list_that_cannot_be_matched_is_refused(decide, tmp_path, text, cause):
    (tmp_path / "barred.csv").write_text(text)
    with pytest.raises(ChurncastError, match=cause):
        decide(suppress=str(tmp_path / "barred.csv"))


@pytest.mark.parametrize("entry", [{"entry": "since"}, {}])
def test_those_whose_last_row_says_that_they_left_are_not_listed(tmp_path, entry):
    random = np.random.default_rng(0)
    months, left = random.integers(1, 15, 500), random.random(500) < 0.5
    rows = pd.DataFrame({"id": np.arange(500).repeat(months)})
    rows["until"] = rows.groupby("id").cumcount() + 1
    rows["since"], rows["left"] = rows.until - 1, (rows.until == months[rows.id]) & left[rows.id]
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    durations = {"duration": "until", "event": "left", **entry}
    data = {"source": str(tmp_path / "rows.csv"), "id": "id", "durations": durations}
    config = {"data": data | {"features": []}, "output": str(tmp_path / "out"), **QUICK}
    config["decision"] = PLAIN | {"horizon": 3, "cost": 0}
    run_job(config)
    actions = pd.read_csv(decide_job(config).actions).sort_values("id")
    assert actions.id.tolist() == np.flatnonzero(~left).tolist()
    assert actions.tenure.tolist() == months[~left].tolist()


def test_someone_who_came_back_is_listed_by_their_new_spell(decide, customers):
    back = customers[~customers.active][:1].assign(start_date="2025-12-20", end_date=None)
    table = pd.concat([back.assign(active=True), customers])
    actions = decide(table, cost=0)[1].set_index("customer_id")
    assert actions.tenure[back.customer_id.item()] == 11
    assert len(actions) == customers.active.sum() + 1


def test_a_scheduled_end_is_certain_and_is_listed_apart(decide, folder, customers):
    soon, later, barred = customers.index[customers.active][:3]
    customers.loc[[soon, later, barred], "end_date"] = "2026-01-12", "2026-02-14", "2026-01-05"
    scores = churncast.load(folder / "out").predict(customers).loc[[soon, later]]
    assert scores[["churn_30", "churn_90", "expected_remaining"]].to_numpy().tolist() == [
        [1, 1, 12],
        [0, 1, 45],
    ]
    assert scores.note[soon] == "scheduled to leave on 2026-01-12"

    ids = customers.customer_id
    decided, actions = decide(customers, cost=0, horizon=90, suppress=[ids[barred]])
    apart = pd.read_csv(folder / "out/scheduled_ends.csv")
    assert apart[["customer_id", "scheduled_end"]].to_numpy().tolist() == [
        [ids[soon], "2026-01-12"],
        [ids[later], "2026-02-14"],
    ]
    assert len(actions) == customers.active.sum() - 3
    assert "2 customers are scheduled to leave" in printing.decided_text(decided)
    decide()
    assert not (folder / "out/scheduled_ends.csv").exists()


def test_ends_of_terms_and_ends_seen_in_hindsight_are_not_scheduled(folder, customers):
    model = churncast.load(folder / "out")
    paid_up = customers.assign(end_date=customers.end_date.fillna("2026-01-20"))
    pd.testing.assert_frame_equal(model.predict(paid_up), model.predict(customers))
    assert model.predict(customers, as_of="2025-06-30").churn_90.dropna().between(1e-6, 0.99).all()


def test_totals_leave_out_those_who_have_not_started(folder, customers):
    run_job(load_config(folder / "config.yaml", ["data.subscriptions.as_of=2025-06-30"]))
    active = (customers.start_date <= "2025-06-30") & ~(customers.end_date <= "2025-06-30")
    assert json.loads((folder / "out/outlook.json").read_text())["active"] == active.sum()
    assert pd.read_csv(folder / "out/predictions.csv").churn_30.count() == active.sum()


def test_only_a_new_campaign_releases_the_holdout(decide):
    held = held_out(decide()[1])
    assert len(held) > 100
    assert held_out(decide(None, "seed=7")[1]) == held
    assert held_out(decide(holdout=0.01)[1]) == held
    assert len(held_out(decide(campaign="spring")[1]) & held) < 0.2 * len(held)
    assert held_out(decide()[1]) == held


@pytest.mark.parametrize("as_floats", [False, True])
def test_a_holdout_from_release_0_2_survives(decide, folder, customers, as_floats):
    """That release hashed the id, as Arrow prints it, with the config's seed."""
    if as_floats:
        customers["customer_id"] = 39_999_990_000.0 + np.arange(len(customers))
    actions = decide(customers)[1]
    shutil.rmtree(folder / "out/lists")
    printed = pa.array(actions.customer_id.astype(customers.customer_id.dtype)).cast(pa.string())
    held = hash_ids(pa.array([f"holdout june {text}" for text in printed.to_pylist()]), 5) < 0.1
    old = actions.assign(
        customer_id=printed.to_pylist(), action=np.where(held, "holdout", "contact")
    )
    old.to_csv(folder / "out/actions.csv", index=False)

    preprocess_job(load_config(folder / "config.yaml", ["seed=5"]))
    assert held_out(decide(customers, "seed=9", campaign="june")[1]) == set(
        actions.customer_id[held]
    )


def test_a_holdout_from_release_0_2_survives_the_removal_of_its_list(decide, folder):
    ids = decide()[1].customer_id
    shutil.rmtree(folder / "out/lists")
    (folder / "out/actions.csv").unlink()
    summary = json.loads((folder / "out/data/summary.json").read_text())
    summary["settings"]["seed"] = 5
    (folder / "out/data/summary.json").write_text(json.dumps(summary))
    held = hash_ids(pa.array([f"holdout  {one}" for one in ids]), 5) < 0.1
    assert held_out(decide()[1]) == set(ids[held])


def test_a_report_that_cannot_be_rewritten_does_not_stay_beside_a_new_list(decide, folder):
    preprocess_job(load_config(folder / "config.yaml", ["seed=5"]))
    assert decide()[0].report is None
    assert not (folder / "out/report.html").exists()


def test_one_scheduled_end_in_a_small_file_does_not_move_the_date(folder, customers):
    few = customers[customers.active][:20].drop(columns="active")
    few.iloc[0, few.columns.get_loc("end_date")] = "2026-01-12"
    scores = churncast.load(folder / "out").predict(few)
    assert scores.note.iloc[0] == "scheduled to leave on 2026-01-12"


def test_every_list_is_kept_with_its_date(decide, folder):
    first, again, other = decide(), decide(), decide(capacity=5)
    names = [decided.kept.rpartition("/")[2] for decided, _ in (first, again, other)]
    assert names == ["actions-2025-12-31.csv"] * 2 + ["actions-2025-12-31-2.csv"]
    assert pd.read_csv(first[0].kept).customer_id.tolist() == first[1].customer_id.tolist()


def test_a_new_model_leaves_no_result_of_the_last_one(shop_run, tmp_path):
    folder = shutil.copytree(shop_run, tmp_path / "job")
    decision = "decision={value: 100, cost: 1, save_rate: 0.3}"
    kept = decide_job(load_config(folder / "config.yaml", [decision])).kept
    listed = (folder / "out/actions.csv").read_bytes()
    business().drop(columns="risk").to_csv(folder / "new.csv", index=False)
    data = {"source": "new.csv", "id": "id", "subscriptions": DATES}
    (folder / "config.yaml").write_text(yaml.safe_dump({"data": data, "output": "out", **QUICK}))
    config = load_config(folder / "config.yaml")

    def shown():
        return {path.name for path in (folder / "out").iterdir() if path.name[0] != "."}

    preprocess_job(config)
    train_job(config)
    assert shown() == {"data", "model", "logs", "lists", "previous", "history"}
    assert (folder / "out/lists" / kept.rpartition("/")[2]).read_bytes() == listed
    decide_job(load_config(folder / "config.yaml", [decision]))
    run_job(config)
    assert not shown() & {"actions.csv", "decision.json"}


def test_a_cap_of_no_false_positives_reaches_the_metrics(folder):
    decision = f"decision={json.dumps(PLAIN | {'max_fpr': 0})}"
    metrics = evaluate_job(load_config(folder / "config.yaml", [decision]))
    assert metrics.ranking["30"].model.cap == 0


def test_sums_of_money_say_what_they_are_and_no_save_rate_passes_one(decide, folder):
    decided, _ = decide(value={"margin": "monthly_fee", "per": "month"}, capacity=40)
    page, text = (folder / "out/report.html").read_text(), printing.decided_text(decided)
    assert "Revenue at risk" not in page
    assert "lifetime value (monthly_fee per month" in page
    assert "lifetime value (monthly_fee per month" in text
    assert decided.plan.measurable_save_rate > 1
    assert "too few to measure any save rate" in text


@pytest.mark.parametrize(
    ("change", "since", "verdict"),
    [(1, 180, "at face value"), (2, 180, "its totals hold if it stays near"), (2, 90, "ran low")],
)
def test_the_report_vouches_only_for_what_the_latest_period_supports(
    tmp_path, change, since, verdict
):
    # A change at the start of the latest period was not known then, so the test must miss it.
    # With 1,000 leavers in the latest period, a tenth is three standard errors.
    table = business(30_000, change=change, since=since)
    assert table.start.max() == TODAY
    table.drop(columns="risk").to_parquet(tmp_path / "t.parquet")
    data = {"source": str(tmp_path / "t.parquet"), "id": "id", "subscriptions": DATES}
    settings = {"horizons": [90], "split": {"test": 0.5}, "model": {"members": 1}}
    run_job({"data": data, "output": str(tmp_path / "out"), **settings})
    page = (tmp_path / "out/report.html").read_text()
    assert verdict in page
    assert "Churn over calendar time" in page
    expected = pd.read_csv(tmp_path / "out/predictions.csv").churn_90.sum()
    assert expected == pytest.approx(table.risk.sum(), rel=0.1)
    assert f"about {expected:,.0f} (" in page


def test_those_whom_a_log_counts_as_churned_are_not_listed(tmp_path):
    shop()[0].to_csv(tmp_path / "log.csv", index=False)
    log = {"time": "date", "window": 45, "lookback": 150}
    data = {"source": str(tmp_path / "log.csv"), "id": "id", "transactions": log}
    config = {"data": data, "decision": PLAIN, "output": str(tmp_path / "out"), **QUICK}
    preprocess_job(load_config(config))
    train_job(load_config(config))
    assert pd.read_csv(decide_job(config).actions).days_since_last.max() < 45
