import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import churncast
from churncast.jobs.predict import predict as predict_job
from churncast.simulation import true_survival
from churncore.config.request import Request

DATES = {"start": "start_date", "end": "end_date", "active": "active"}


@pytest.fixture(scope="module")
def customers(trained):
    return pd.read_csv(trained / "customers.csv")


@pytest.fixture(scope="module")
def model(customers):
    settings = {"buckets": [60, 120, 180, 240], "horizons": [30, 90], "split": {}}
    return churncast.fit(customers, id="customer_id", **DATES, **settings)


def test_fitting_in_memory_gives_the_pipelines_model(trained, customers, model):
    expected = pd.read_csv(trained / "out/predictions.csv")
    found = model.predict(customers).replace({None: np.nan})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)


def test_the_api_needs_no_beam_and_writes_no_file(tmp_path, python):
    program = """
import sys, churncast
table = {"t": [1, 2, 3, 4] * 9, "e": [0, 1, 1] * 12}
model = churncast.fit(table, duration="t", event="e")
print(len(model.predict(table)), "apache_beam" in sys.modules)
"""
    result = python("-c", program, cwd=tmp_path)
    assert result.stdout == "36 False\n"
    assert result.stderr == "36 customers, 24 left, 12 active; about 27% leave each unit of time.\n"
    assert not list(tmp_path.iterdir())


def test_each_kind_of_table_comes_back_as_its_kind_with_the_same_values(simulated, model):
    table = simulated(300)
    frame = table.to_pandas(date_as_object=False).astype({"plan": "category"})[::-1]
    from_arrow, from_polars = model.predict(table), model.predict(pl.from_arrow(table))
    from_pandas = model.predict(frame)
    assert isinstance(from_arrow, pa.Table)
    assert from_polars.equals(pl.from_arrow(from_arrow))
    assert from_pandas.index.equals(frame.index)
    assert from_pandas.sort_index().equals(from_arrow.to_pandas())


def test_the_id_may_be_the_index_and_objects_may_be_mixed(customers, model):
    some = customers[:4].set_index("customer_id").astype({"seats": object})
    some.iloc[0, some.columns.get_loc("seats")] = str(some.seats.iloc[0])
    assert model.predict(some).reset_index(drop=True).equals(model.predict(customers[:4]))


def test_save_and_load_give_identical_predictions(tmp_path, trained, customers, model):
    model.save(tmp_path / "first")
    churncast.load(tmp_path / "first").save(tmp_path / "second")
    expected = model.predict(customers, spread=True, explain=True)
    assert (
        churncast.load(tmp_path / "second")
        .predict(customers, spread=True, explain=True)
        .equals(expected)
    )
    output, request = tmp_path / "p.parquet", Request(spread=True, explain=True)
    predict_job(str(tmp_path / "first"), str(trained / "customers.csv"), str(output), request)
    assert pd.read_parquet(output).equals(expected)


def test_a_prediction_does_not_depend_on_the_other_rows(simulated, model):
    frame = simulated(9000, seed=5).to_pandas()
    together = model.predict(frame, as_of="2026-02-01")
    for rows in ([0], [8999], [8191, 255, 256, 8192]):
        assert model.predict(frame.loc[rows], as_of="2026-02-01").equals(together.loc[rows])


def test_survival_needs_only_the_features_and_agrees_with_predict(customers, model):
    curves = model.survival(customers[model.features], [0, 30, 90, 9000])
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves) < 0).all()
    expected = model.predict(customers)[["survival_30", "survival_90"]]
    np.testing.assert_allclose(curves[:, 1:3], expected, atol=1e-6)
    unreadable = customers[:2].assign(age=["old", "30"], start_date="never")
    assert np.isnan(model.survival(unreadable, 30)).ravel().tolist() == [True, False]


def test_the_members_range_holds_the_risk_and_often_the_truth(simulated, model):
    table = simulated(3000, seed=7).filter(pa.compute.field("active"))
    found = model.predict(table, spread=True).to_pandas()
    low, high = found.churn_90_member_min, found.churn_90_member_max
    assert found.churn_90.between(low, high).all()
    truth = 1 - true_survival(table, found.tenure + 90) / true_survival(table, found.tenure)
    assert 0.25 < pd.Series(truth).between(low, high).mean() < 0.95


@pytest.fixture(scope="module")
def planted():
    """Customers whose risk comes from a contract, a count and a gap, and not from noise."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Contract": random.choice(["Month-to-month", "Two year"], 4000),
            "tickets": random.integers(0, 6, 4000),
            "rating": np.where(random.random(4000) < 0.3, np.nan, random.integers(1, 6, 4000)),
            "noise": random.normal(size=4000),
        }
    )
    score = 2 * (frame.Contract != "Two year") + 0.25 * frame.tickets + 0.5 * frame.rating.isna()
    stay, seen = random.exponential(200 * np.exp(-score)), random.uniform(0, 60, 4000)
    frame = frame.assign(tenure=np.minimum(stay, seen), left=stay <= seen)
    return frame[3000:], churncast.fit(frame[:3000], duration="tenure", event="left")


def test_reasons_name_what_raises_the_risk_in_order(planted):
    frame, model = planted
    two = frame[:2].assign(
        Contract="Month-to-month", tickets=5, rating=np.nan, noise=0, left=[0, 1]
    )
    found, none = model.predict(two, explain=True).filter(like="reason").to_numpy().tolist()
    causes, sizes = zip(*(text.removesuffix(" points)").split(" (") for text in found), strict=True)
    assert causes == ("Contract = Month-to-month", "tickets = 5", "rating is missing")
    assert list(map(float, sizes)) == sorted(map(float, sizes), reverse=True)
    assert pd.isna(none).tolist() == [True] * 3
    safe = model.predict(two[:1].assign(Contract="Two year", tickets=0), explain=True)
    assert safe.reason_1.item().startswith("rating is missing (+")
    assert safe.reason_2.isna().all()


def test_a_column_of_noise_is_seldom_a_reason(planted):
    frame, model = planted
    found = model.predict(frame[~frame.left], explain=True).filter(like="reason").stack()
    assert len(found) > 100
    # The network does fit some of the noise. Unchecked, that gives a fifth of the reasons.
    assert found.str.startswith("noise").mean() < 0.1


def test_importance_ranks_the_planted_effects(planted):
    frame, model = planted
    found = model.importance(frame)
    assert found.feature.tolist() == ["Contract", "tickets", "rating", "noise"]
    assert abs(found.importance.iloc[-1]) < 0.01


def test_a_plot_has_each_groups_mean_curve(planted):
    frame, model = planted
    axes = model.plot(frame, by="contract")
    assert [text.get_text() for text in axes.get_legend().texts] == ["Month-to-month", "Two year"]
    times, drawn = axes.lines[1].get_data()
    expected = model.survival(frame[frame.Contract == "Two year"], times).mean(axis=0)
    assert drawn == pytest.approx(expected)
    with pytest.raises(churncast.ChurncastError, match="can show 10 curves"):
        model.plot(frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give duration= and event="),
        ({"duration": "age", "evnt": "active"}, "unknown option 'evnt'.*Did you mean 'event'"),
        ({"start": "start_date"}, "subscriptions.end: Field required"),
        ({**DATES, "model": {"member": 2}}, "Did you mean 'members'"),
        ({**DATES, "exclude": ["plans"]}, "no column 'plans'. Did you mean 'plan'"),
    ],
)
def test_a_mistake_in_the_options_is_named(customers, options, message):
    with pytest.raises(churncast.ChurncastError, match=message):
        churncast.fit(customers, **options)


def test_the_column_types_of_a_notebook():
    row = np.arange(120)
    frame = pd.DataFrame(
        {
            "id": [uuid.UUID(int=2**127 + int(number)) for number in row],
            "stay": pd.to_timedelta(row % 7 * 12, "h"),
            "left": row % 2,
            "band": pd.cut(row % 5, 2),
            "small": (row % 3).astype("float16"),
            "tags": [[1]] * 120,
        }
    )
    options = {"duration": "stay", "event": "left", "unit": "hours", "training": {"epochs": 1}}
    model = churncast.fit(frame, id="id", **options)
    assert model.features == ["band", "small"]
    found = model.predict(frame)
    assert found.id.tolist() == frame.id.astype(str).tolist()
    assert found.tenure.tolist() == (row % 7 * 12).tolist()
    with pytest.raises(churncast.ChurncastError, match="'band' holds lists"):
        model.predict(frame.assign(band=frame.tags))


def test_a_model_prints_what_it_was_trained_on(model):
    assert "  trained on: subscriptions as of 2025-12-31\n" in repr(model)
    assert "features: age, channel," in repr(model)
