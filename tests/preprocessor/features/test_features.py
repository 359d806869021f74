import numpy as np
import pandas as pd
import pytest

from churncore.errors import ChurncastError

TIMES = {"duration": "tenure", "event": "left"}


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    risk = random.normal(size=3000)
    stay, seen = random.exponential(30 * np.exp(-risk)), random.uniform(0, 60, 3000)
    return pd.DataFrame(
        {"tenure": np.minimum(stay, seen).astype(int), "left": stay <= seen, "risk": risk}
    )


@pytest.fixture
def summary_of(read, frame):
    def summary(column, **columns):
        text = frame.assign(x=column).to_csv(index=False)
        return read(text, durations=TIMES, **columns)[0]

    return summary


def cycle(*values):
    return np.resize(np.array(values, object), 3000)


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (cycle("1.5", "", "NA", "2"), "number"),
        (cycle("$1,200.50", "$3.00"), "number"),
        (cycle("1", "2", "3", "4+"), "category"),
        (cycle("01234", "90210"), "category"),
        (cycle("NA", "DE", ""), "category"),
    ],
)
def test_the_kind_of_a_text_column(summary_of, column, kind):
    assert {f.name: f.kind for f in summary_of(column).table.features}["x"] == kind


def test_categories_that_differ_by_case_or_spaces_are_one_and_the_rarest_are_not_kept(summary_of):
    column = cycle("Pro", "Pro", " pro ", "NA", "")
    column[0] = "once"
    assert summary_of(column).statistics.categories["x"] == {"Pro": 1799, "": 600, "NA": 600}


def test_a_word_in_a_column_of_numbers_is_a_bad_row_wherever_it_comes(read):
    text = "tenure,left,x\n" + "1,1,1.5\n2,0,2.5\n2,0,1.5\n4,1,2.5\n" * 30_000 + "1,1,many\n"
    assert read(text, durations=TIMES)[0].dropped == {"unreadable number in 'x'": 1}


def test_a_doubtful_comma_is_refused_until_the_decimal_mark_is_set(summary_of):
    column = cycle("1,250", "3,500")
    with pytest.raises(ChurncastError, match=r"'x', 1,250 could be 1250 or 1.250.\n.*data.decimal"):
        summary_of(column, exclude=["risk"])
    assert summary_of(column, decimal=",", exclude=["risk"]).statistics.numbers["x"].mean == 2.375
    assert summary_of(column).statistics.numbers["x"].mean == 2375  # `risk` shows the mark


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda f: np.where(f.left, cycle("price", "moved", "other"), ""), "pick out"),
        (lambda f: np.where(f.left, f.risk, np.nan), "pick out"),
        (lambda f: np.where(f.left, f.risk, -0.38), "pick out"),
        (lambda f: np.where(f.left, cycle("a", "a", "a", ""), ""), "pick out 7"),
        (lambda f: f.tenure * (5 + f.risk), "follows tenure"),
        (lambda f: 2024 - f.tenure // 12, "follows tenure"),
        (lambda f: "cohort " + (f.tenure // 6 * 7 % 10).astype(str), "follows tenure"),
        (lambda f: "user" + f.index.astype(str), "like an id"),
        (lambda f: f.index + 1000, "id or a row number"),
        (lambda f: cycle("2021-03-04", "2022-05-06"), "holds dates"),
        (lambda f: (f.index % 90).astype(str) + " kg", "it has units"),
        (lambda f: "said " + f.risk.astype(str), "free text"),
        (lambda f: 39, "one value"),
        (lambda f: "", "empty"),
    ],
)
def test_a_leak_or_a_useless_column_is_left_out_with_the_reason(summary_of, frame, make, reason):
    summary = summary_of(make(frame))
    assert summary.features == ["risk"]
    assert reason in summary.left_out["x"]


@pytest.mark.parametrize(
    "make",
    [
        lambda f: np.where(f.risk > 0, "monthly", "yearly"),
        lambda f: "store " + (f.index % 700).astype(str),
        lambda f: (f.risk * 1e6).astype(int),
    ],
)
def test_an_honest_feature_stays(summary_of, frame, make):
    assert summary_of(make(frame)).features == ["risk", "x"]


def test_an_honest_feature_stays_where_leaving_is_rare(read, frame):
    rare = frame.assign(left=frame.left & (frame.index % 40 == 0), x=cycle(*"abcdefg"))
    assert read(rare.to_csv(index=False), durations=TIMES)[0].features == ["risk", "x"]


def test_a_listed_leak_is_used_with_a_warning(summary_of, frame):
    summary = summary_of(frame.tenure * 3, features=["x"])
    assert summary.features == ["x"]
    assert "'x' is used, but check it" in summary.notes[0]


def test_the_outcome_is_never_a_feature(summary_of):
    with pytest.raises(ChurncastError, match="'left' cannot be a feature"):
        summary_of(1, features=["Left"])


@pytest.mark.parametrize(
    ("file", "duration", "event", "left_out"),
    [
        ("telco", "tenure", "Churn", {"customerID", "TotalCharges"}),
        ("iranian_churn", "Subscription Length", "Churn", set()),
        ("employee_turnover", "stag", "event", set()),
        ("flchain", "futime", "death", {"rownames", "chapter", "sample.yr"}),
        ("channing", "time", "cens", {"rownames"}),
        ("mgus2", "futime", "death", {"rownames", "id", "dxyr", "ptime"}),
        ("rossi", "week", "arrest", set()),
        ("metabric", "duration", "event", set()),
        ("support", "duration", "event", set()),
        ("gbsg", "duration", "event", set()),
        (
            "uslapseagent",
            "duration",
            "surrender",
            {"issue.date", "termination.cause", "allcause", "DJIA"},
        ),
    ],
)
def test_the_columns_left_out_of_real_tables(read, real_data, file, duration, event, left_out):
    summary, _ = read(real_data / f"{file}.csv", durations={"duration": duration, "event": event})
    found = {
        name for name, reason in summary.left_out.items() if not reason.startswith("it is the")
    }
    assert found == left_out


def test_a_copy_of_the_duration_is_left_out_where_everyone_has_left(read, frame):
    leavers = frame[frame.left].assign(x=frame.tenure * 9.99)
    assert read(leavers.to_csv(index=False), durations=TIMES)[0].features == ["risk"]


def test_a_copy_of_the_outcome_with_a_few_exceptions_is_left_out(summary_of, frame):
    assert summary_of(frame.left ^ (frame.index % 33 == 0)).features == ["risk"]


def test_a_near_miss_stays_with_a_warning(summary_of, frame):
    summary = summary_of(np.where(frame.left, cycle("a", "", ""), ""))
    assert "x" in summary.features
    assert "'x' is used, but check it" in summary.notes[0]
