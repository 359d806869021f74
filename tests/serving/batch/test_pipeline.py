import json
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from churncast.jobs.predict import predict as predict_job
from churncast.simulation import AS_OF
from churncore.config.request import Request
from churncore.errors import ChurncastError

FROM_NOW = ["churn_30", "churn_90", "expected_remaining", "bucket_from_now"]


@pytest.fixture
def customers(trained):
    return pd.read_csv(trained / "customers.csv")


@pytest.fixture
def expected(trained):
    return pd.read_csv(trained / "out/predictions.csv")


@pytest.fixture
def predict(trained, tmp_path):
    def predictions(source, **request):
        if isinstance(source, pd.DataFrame):
            source.to_csv(tmp_path / "in.csv", index=False)
            source = tmp_path / "in.csv"
        output = tmp_path / "out.csv"
        predict_job(str(trained / "out/model"), str(source), str(output), Request(**request))
        return pd.read_csv(output)

    return predictions


def test_one_row_for_each_customer_in_order_with_the_contracts_columns(customers, expected):
    assert list(expected) == [
        *("customer_id", "tenure", "survival_30", "survival_90"),
        *FROM_NOW,
        *("bucket", "note"),
    ]
    assert expected.customer_id.equals(customers.customer_id)
    until = pd.to_datetime(customers.end_date.fillna(str(AS_OF)))
    assert expected.tenure.equals((until - pd.to_datetime(customers.start_date)).dt.days)
    assert expected[FROM_NOW].notna().eq(customers.active, axis=0).all(axis=None)
    active = expected[customers.active]
    assert (active.churn_30 <= active.churn_90).all()
    assert active.expected_remaining.between(0, 240).all()
    assert (
        expected.note[customers.active & (expected.tenure > 1440)]
        .str.contains("extrapolated")
        .all()
    )
    assert expected.note[expected.tenure < 1000].isna().all()


def test_buckets_are_where_the_curves_pass_the_threshold(customers, predict):
    edges = [60, 120, 180, 240]
    found = predict(customers, horizons=edges, threshold=0.8)
    names = np.array(["0-60", "60-120", "120-180", "180-240", "240+"])
    from_start = sum(found[f"survival_{edge}"] > 0.8 for edge in edges)
    from_now = sum(1 - found[f"churn_{edge}"] > 0.8 for edge in edges)
    assert (found.bucket == names[from_start]).all()
    assert (found.bucket_from_now == names[from_now])[customers.active].all()
    assert set(found.bucket) == set(names)


def test_churn_is_the_fall_of_the_curve_from_the_tenure(customers, predict):
    one = customers[:1].assign(start_date="2025-09-22", end_date=None, active=True)
    (row,) = predict(one, horizons=[30, 100, 130]).itertuples()
    assert row.tenure == 100
    assert row.churn_30 == pytest.approx(1 - row.survival_130 / row.survival_100, abs=1e-6)


def test_a_prediction_does_not_depend_on_the_other_rows(customers, expected, predict):
    picked = [4000, 17, 3]
    found = predict(customers.loc[picked])
    assert found.drop(columns="note").equals(
        expected.loc[picked].drop(columns="note").reset_index(drop=True)
    )


def test_a_file_saved_another_way_gives_the_same_predictions(
    tmp_path, customers, expected, predict
):
    dates = {
        c: pd.to_datetime(customers[c]).dt.strftime("%d.%m.%Y") for c in ("start_date", "end_date")
    }
    other = customers.assign(**dates, plan=customers.plan.str.upper(), extra="x").iloc[:, ::-1]
    other.columns = other.columns.str.replace("_", " ").str.title()
    other.to_csv(tmp_path / "other.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    pd.testing.assert_frame_equal(predict(tmp_path / "other.csv"), expected)


@pytest.mark.parametrize(
    ("name", "read"),
    [("p.parquet", pd.read_parquet), ("p.jsonl", lambda path: pd.read_json(path, lines=True))],
)
def test_parquet_files_in_and_other_formats_out(trained, tmp_path, simulated, expected, name, read):
    (tmp_path / "in").mkdir()
    for number in range(3):
        pq.write_table(
            simulated(6000).slice(2000 * number, 2000), tmp_path / f"in/{number}.parquet"
        )
    predict_job(str(trained / "out"), str(tmp_path / "in"), str(tmp_path / name), Request())
    found = read(tmp_path / name).replace({None: np.nan})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_records_in(trained, expected, predict):
    found = predict(trained / "out/data/test").set_index("customer_id")
    summary = json.loads((trained / "out/data/summary.json").read_text())
    assert len(found) == summary["splits"]["test"]["rows"]
    pd.testing.assert_frame_equal(found, expected.set_index("customer_id").loc[found.index])


def test_ids_stay_as_typed(trained, tmp_path, simulated, save):
    ids = ["007", "NA", " 1.50"]
    source = save(simulated(3).set_column(0, "customer_id", pa.array(ids)), tmp_path / "in.csv")
    predict_job(str(trained / "out"), str(source), str(tmp_path / "p.parquet"), Request())
    assert pq.read_table(tmp_path / "p.parquet")["customer_id"].to_pylist() == ids


def test_as_of_is_the_later_of_the_models_and_the_inputs_unless_it_is_given(customers, predict):
    two = customers[:2].assign(start_date=["2025-12-01", "2026-03-01"], end_date=None, active=True)
    assert predict(two[:1]).tenure.tolist() == [30]
    assert predict(two).tenure.tolist() == [90, 0]
    assert predict(two, as_of=date(2026, 3, 11)).tenure.tolist() == [100, 10]


def test_features_alone_are_new_customers(customers, predict, capsys):
    found = predict(customers.drop(columns=["customer_id", "start_date", "end_date", "active"]))
    assert found.id.tolist() == list(range(6000))
    assert not found.tenure.any()
    assert found.churn_90.to_numpy() == pytest.approx(1 - found.survival_90.to_numpy(), abs=1e-6)
    assert "no column 'start_date', so tenure is taken as 0" in capsys.readouterr().err


def test_a_row_that_cannot_be_scored_stays_and_says_why(customers, predict, capsys):
    some = customers[:4].astype({"age": str})
    some.loc[0, "age"], some.loc[1, "start_date"] = "old", None
    some.loc[2, ["plan", "city", "seats"]] = "never seen", None, np.nan
    found = predict(some)
    assert found.note[:2].tolist() == ["unreadable number in 'age'", "missing start"]
    assert found.survival_30.notna().tolist() == [False, False, True, True]
    assert (
        "'plan' has a value that was rare or unseen in training in 1 of 2"
        in capsys.readouterr().err
    )


def test_a_column_that_is_suddenly_empty_or_on_another_scale_is_reported(
    customers, predict, capsys
):
    predict(customers)
    assert "monthly_fee" not in capsys.readouterr().err
    predict(customers.assign(monthly_fee=customers.monthly_fee * 100, age=None))
    notes = capsys.readouterr().err
    assert "'age' is empty in 6,000 of 6,000 rows" in notes
    assert "'monthly_fee' is outside its usual range" in notes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="plan"), "has no column 'plan'"),
        (lambda frame: frame[:0], "has no rows"),
        (lambda frame: frame.assign(age="old"), "No row can be scored"),
    ],
)
def test_a_refusal_leaves_the_last_predictions(tmp_path, customers, predict, change, message):
    (tmp_path / "out.csv").write_text("last")
    with pytest.raises(ChurncastError, match=message):
        predict(change(customers))
    assert (tmp_path / "out.csv").read_text() == "last"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


def test_the_input_is_never_overwritten(trained):
    source = str(trained / "customers.csv")
    with pytest.raises(ChurncastError, match="part of the input"):
        predict_job(str(trained / "out"), source, source, Request())


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("manifest.json", '{"format_version": 99}', "format version 99.*Upgrade churncast"),
        ("manifest.json", "{", "is damaged"),
        ("model.onnx", "x", "is damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(trained, tmp_path, file, content, message):
    model = shutil.copytree(trained / "out/model", tmp_path / "model")
    (model / file).write_text(content)
    with pytest.raises(ChurncastError, match=message):
        predict_job(str(model), str(trained / "customers.csv"), str(tmp_path / "p.csv"), Request())
