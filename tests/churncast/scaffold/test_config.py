import re

import pandas as pd
import pytest

from churncast.jobs.preprocess import preprocess as preprocess_job
from churncast.jobs.run import run as run_job
from churncast.simulation import AS_OF

STATES = {True: "Active", False: "Canceled"}


@pytest.mark.parametrize(
    ("name", "columns", "counts", "left_out"),
    [
        ("telco", ["tenure", "Churn"], (7043, 1869), ["TotalCharges"]),
        ("interconnect_contract", ["BeginDate", "EndDate"], (7043, 1869), ["TotalCharges"]),
        (
            "mavenflix",
            ["created_date", "canceled_date"],
            (3069 - 20, 2004 - 20),  # 20 rows continue an earlier one.
            ["subscription_cost", "subscription_interval"],
        ),
        ("employee_turnover", ["stag", "event"], (1129, 571), []),
    ],
)
def test_the_config_for_a_real_table_needs_no_edit(
    real_data, init, name, columns, counts, left_out
):
    text, config = init(real_data / f"{name}.csv")
    assert list(config.data.outcome.columns.values()) == columns
    assert ("UNSURE" in text) == (name == "employee_turnover")
    summary = preprocess_job(config)
    assert (summary.rows, summary.events) == counts
    assert sorted(summary.left_out.keys() - {config.data.id, *columns}) == left_out


def test_both_mavenflix_files_give_the_same_predictions(real_data, init):
    names = "mavenflix.csv", "mavenflix_monthfirst.csv"
    first, second = (pd.read_csv(run_job(init(real_data / name)[1]).predictions) for name in names)
    assert first.equals(second)


def test_names_stay_text_in_the_config(tmp_path, simulated, save, init):
    names = {
        "start_date": 'Start: "date" #1',
        "end_date": "End\u2028date",
        "plan": "x\noutput: /tmp",
    }
    _, config = init(save(simulated(500).rename_columns(names), tmp_path / "a: b #.parquet"))
    assert config.data.outcome.columns == {
        "start": names["start_date"],
        "end": names["end_date"],
        "active": "active",
    }
    assert config.output == str(tmp_path / "runs/churn")
    assert preprocess_job(config).rows == 500


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("tenure,status\n1,Gone\n2,Here\n3,Here\n", "event: FILL IN"),
        ("start,end\n01/02/2024,03/02/2024\n02/02/2024,\n", "# FILL IN: .* Set data.date_format"),
    ],
)
def test_what_cannot_be_guessed_is_one_line_to_fill_in(tmp_path, init, content, line):
    (tmp_path / "c.csv").write_text(content)
    text, _ = init(tmp_path / "c.csv")
    assert text.count("FILL IN") == 1
    assert re.search(line, re.sub(r"\n +# (?!FILL)", " ", text))


@pytest.mark.parametrize(
    "columns",
    [
        lambda c: {"start_date": c.start, "end_date": c.end.fillna(AS_OF), "churned": ~c.active},
        lambda c: {"start_date": c.start, "trial_end": c.start, "expired_on": c.end, "paid": 1},
        lambda c: {"Created": c.start, "Current Period End": AS_OF, "Canceled At (UTC)": c.end},
        lambda c: {"contract_length": c.seats, "days_as_customer": c.days, "churn": ~c.active},
        lambda c: {"tenure": c.days, "is_active": c.active},
        lambda c: {"autopay": c.seats > 2, "tenure": c.days, "status": c.active.map(STATES)},
    ],
)
def test_the_guess_for_a_billing_export_finds_the_true_outcome(tmp_path, simulated, init, columns):
    truth = simulated(2000).to_pandas().rename(columns={"start_date": "start", "end_date": "end"})
    truth["days"] = (pd.to_datetime(truth.end.fillna(AS_OF)) - pd.to_datetime(truth.start)).dt.days
    truth = truth[truth.end != AS_OF]
    pd.DataFrame(columns(truth)).to_csv(tmp_path / "c.csv", index=False)
    summary = preprocess_job(init(tmp_path / "c.csv")[1])
    assert (summary.rows, summary.events) == (len(truth), (~truth.active).sum())
    assert summary.observed[1] == pytest.approx(truth.days.max(), abs=30)
