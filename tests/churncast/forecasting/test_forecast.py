"""`forecast`, against a simulated business whose hazards, upgrades and future are known."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import churncast
from churncast.jobs.decide import decide
from churncore.config.loading import load_config
from churncore.errors import ChurncastError
from tests.businesses import AS_OF, DATES, TODAY, by_month

ROWS, DAYS, GROWTH = 6000, 1095, 0.005
RATES = {"basic": 1 / 500, "pro": 1 / 1500}
SCENARIOS = {
    "half": {"churn_lower_by": 0.5},
    "pro": {"features": {"plan": "pro"}},
    "mix": {"new_customer_mix": {"plan": {"pro": 1}}},
}


def days(values):
    return pd.to_timedelta(np.asarray(values).astype(int), "D")


@pytest.fixture(scope="module")
def customers():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(ROWS), "plan": random.choice(list(RATES), ROWS)})
    table["start"] = TODAY - days(random.integers(DAYS, size=ROWS))
    end = table.start + days(np.ceil(random.exponential(size=ROWS) / table.plan.map(RATES)))
    return table.assign(end=end.where(end <= TODAY), fee=np.where(table.plan == "pro", 90, 30))


@pytest.fixture(scope="module")
def job(run_once, customers):
    def lay_out(folder):
        customers.to_csv(folder / "customers.csv", index=False)
        data = {"source": "customers.csv", "id": "id", "exclude": ["fee"]}
        data["subscriptions"] = DATES | {"as_of": AS_OF}
        forecast = {"revenue": "fee", "new_customers": 100, "scenarios": SCENARIOS}
        return {
            "data": data,
            "horizons": [90, 365],
            "forecast": forecast,
            "model": {"members": 2},
            "output": "out",
        }

    return run_once("forecast", lay_out)


@pytest.fixture
def forecast(job, copy_of):
    """Forecast with other rows or settings, and give the result and a reader of its tables."""
    folder = copy_of(job)

    def made(rows=None, **settings):
        if rows is not None:
            rows.to_csv(folder / "customers.csv", index=False)
        changes = [f"forecast.{key}={json.dumps(value)}" for key, value in settings.items()]
        result = churncast.forecast(load_config(folder / "config.yaml", changes))
        return result, lambda name: pd.read_csv(result.paths[f"{name}.csv"])

    made.folder = folder
    return made


def test_totals_are_the_true_ones_and_agree_with_predictions_and_segments(forecast, job, customers):
    _, read = forecast()
    found, active = read("forecast"), customers[customers.end.isna()]
    assert found.month.tolist() == list(range(1, 13))
    assert (found.date[1], found.date[11]) == ("2026-02-28", "2026-12-31")
    staying, last = np.exp(-365 * active.plan.map(RATES)), found.iloc[-1]
    # The width of a 90% band is 3.3 standard errors.
    for name, true in (("customers", staying.sum()), ("revenue", staying @ active.fee)):
        assert last[name] == pytest.approx(true, abs=last[f"{name}_high"] - last[f"{name}_low"])
    # Beside chance, the band holds the model's error and a drift of 5% in the year's leavers.
    chance = 2 * 1.645 * np.sqrt(staying @ (1 - staying))
    assert chance < last.customers_high - last.customers_low < 3.5 * chance
    predicted = pd.read_csv(job / "out/predictions.csv").churn_365
    assert last.customers == pytest.approx((1 - predicted).sum(), abs=0.1)
    segments = read("forecast_by_segment").groupby("month")[["customers", "revenue"]].sum()
    np.testing.assert_allclose(segments, found[["customers", "revenue"]], atol=0.1)


def test_new_customers_and_scenarios_follow_the_formulas(forecast, customers):
    result, read = forecast()
    found, scenarios = (
        read("forecast").iloc[-1],
        read("forecast_scenarios").groupby("scenario").last(),
    )
    rates = customers[customers.end.isna()].plan.map(RATES)

    def new(rate):
        return 1200 * -np.expm1(-365 * rate) / (365 * rate)

    # Each plan's rate is uncertain by about 4%, which moves these totals by up to 2%.
    assert found.new_customers == pytest.approx(np.mean([new(r) for r in RATES.values()]), rel=0.03)
    halved = np.exp(-365 * rates / 2).sum() + np.mean([new(r / 2) for r in RATES.values()])
    assert scenarios.customers["half"] == pytest.approx(halved, rel=0.02)
    assert scenarios.customers["mix"] - found.customers == pytest.approx(
        new(RATES["pro"]), rel=0.03
    )
    as_pro = len(rates) * np.exp(-365 * RATES["pro"]) + new(RATES["pro"])
    assert scenarios.customers["pro"] == pytest.approx(as_pro, rel=0.03)
    assert scenarios.note.notna().to_dict() == {"half": False, "mix": True, "pro": True}
    assert "no proof" in result.figures.monthly.notes[-1]


def test_new_customers_come_from_the_recent_past_or_from_a_table(forecast, customers):
    recent = (customers.start > TODAY - days([183])[0]).sum() / 6
    assert forecast(new_customers="recent")[1]("forecast").new_customers[0] == pytest.approx(
        recent, rel=0.05
    )
    plan = pd.DataFrame({"Month": pd.date_range("2026-01-01", periods=12, freq="MS"), "n": 0})
    plan.assign(n=[0, 500] + [0] * 10)[::-1].to_csv(forecast.folder / "plan.csv", index=False)
    found = forecast(new_customers="plan.csv")[1]("forecast").new_customers
    assert (found[0], found[1]) == (0, pytest.approx(490, abs=5))
    plan[:-1].to_csv(forecast.folder / "plan.csv", index=False)
    with pytest.raises(ChurncastError, match=r"month 12 \(2026-12\)"):
        forecast(new_customers="plan.csv")


def test_a_campaign_keeps_the_customers_that_its_plan_expects(forecast):
    scenario = {"scenarios": {"list": {"campaign": True}}}
    with pytest.raises(ChurncastError, match="churncast decide"):
        forecast(**scenario)
    decision = "decision={horizon: 90, value: 400, cost: 1, save_rate: 0.3, capacity: 300}"
    plan = decide(load_config(forecast.folder / "config.yaml", [decision])).plan
    change = forecast(**scenario)[1]("forecast_scenarios").customers_change
    assert change[2] == pytest.approx(plan.portfolio.policy.expected_saves, abs=0.02)


def test_values_are_discounted_lifetimes(forecast, customers):
    values = forecast(value_months=24)[1]("values").merge(customers[["id", "fee", "start"]])
    for plan, own in values.groupby("plan"):
        rates = 30.4375 * RATES[plan] + np.array([0, np.log(1.1) / 12])
        plain, discounted = -np.expm1(-24 * rates) / rates
        assert own.lifetime_months_within_24.mean() == pytest.approx(plain, rel=0.06)
        assert (own.value_within_24_months / own.fee).mean() == pytest.approx(discounted, rel=0.06)
    tenure = (TODAY - values.start).dt.days
    assert (values.extrapolated_share[tenure < 300] == 0).all()
    assert (values.extrapolated_share[tenure > 1050] > 0.8).all()


def test_cohorts_and_earlier_forecasts_count_what_happened(forecast, customers):
    result, read = forecast()
    cohort = read("cohorts").query("cohort == '2025-03'").set_index("age")
    own = customers[customers.start.dt.strftime("%Y-%m") == "2025-03"]
    assert cohort.status.tolist() == ["observed"] * 10 + ["forecast"] * 12
    assert cohort.customers[0] == len(own)
    stays = (own.end - own.start).dt.days
    assert cohort.retention[6] == pytest.approx(1 - (stays <= 6 * 30.4375).mean(), abs=1e-4)
    active = own[own.end.isna()]
    ahead = 20 * 30.4375 - (TODAY - active.start).dt.days
    assert cohort.retention[20] == pytest.approx(
        np.exp(-ahead * active.plan.map(RATES)).sum() / len(own), abs=0.03
    )
    assert [past.months_ago for past in result.figures.monthly.past] == [12, 6, 3]
    for past in result.figures.monthly.past:
        there = customers[(customers.start <= str(past.dates[0])) & customers.end.isna()]
        assert (past.actual.customers[-1], past.actual.revenue[-1]) == (len(there), there.fee.sum())
        band = past.forecast.customers
        assert abs(band.mean[-1] - len(there)) < band.high[-1] - band.low[-1]


def test_scheduled_ends_are_certain(forecast, customers):
    active = customers[customers.end.isna()][:50]
    ends = TODAY + days(np.random.default_rng(0).integers(1, 30, 50))
    rows = pd.concat([customers.dropna(), active.assign(end=ends)])
    manifest = forecast.folder / "out/model/manifest.json"
    stored = json.loads(manifest.read_text())
    stored["table"]["columns"]["subscriptions"] |= {"scheduled_ends": True}
    manifest.write_text(json.dumps(stored))
    found = forecast(rows)[1]("forecast")
    assert (found[["customers", "customers_high", "revenue_high"]] == 0).all(axis=None)


def test_revenue_follows_upgrades_and_add_ons_but_not_a_price_rise(forecast, customers):
    random, rows = np.random.default_rng(0), []
    current = customers.assign(fee=customers.fee.astype(float))
    for month in range(36, 0, -1):
        day = TODAY - days([30 * month - 10])[0]
        is_there = (current.start < day) & ~(current.end <= day)
        moves = is_there & ((random.random(ROWS) < GROWTH) | (month == 9))
        rows.append(current[moves].assign(end=day))
        current.loc[moves, "start"] = day
        current.loc[moves, "fee"] *= 1.2 if month == 9 else 2
    active = current[current.end.isna()]
    add_on = active[:1].assign(fee=1000)
    monthly = forecast(pd.concat([*rows, current, add_on]))[0].figures.monthly
    assert monthly.total.revenue.mean[0] == pytest.approx(active.fee.sum() + 1000)
    # About 350 upgrades are seen, so their rate is uncertain by 7%.
    assert monthly.growth == pytest.approx((1 + GROWTH) ** 12 - 1, rel=0.25)
    assert any("Prices have changed" in text for text in monthly.notes)


def test_bad_revenue_is_named(forecast, customers):
    active = customers.index[customers.end.isna()]
    fees = customers.fee.astype(object).mask(customers.index.isin(active[:3]))
    fees[active[3:5]] = -30
    monthly = forecast(customers.assign(fee=fees))[0].figures.monthly
    assert "'fee', is missing or unreadable in 3 " in monthly.notes[0]
    assert "'fee', is negative in 2 " in monthly.notes[1]
    assert monthly.total.revenue.mean[0] == customers.fee[active[5:]].sum()
    signs = np.where(customers.id % 2, "$", "€")
    for mixed in ({"fee": signs + customers.fee.astype(str)}, {"Currency": signs}):
        with pytest.raises(ChurncastError, match=r"several currencies \(\$, €\)"):
            forecast(customers.assign(**mixed))


def test_it_says_from_which_month_it_is_extrapolated(forecast, customers):
    result, read = forecast(months=36)
    (month,) = re.findall(
        r"From month (\d+) the forecast is extra", " ".join(result.figures.monthly.notes)
    )
    active = customers[customers.end.isna()]
    staying = np.exp(-30.4 * int(month) * active.plan.map(RATES))
    beyond = (TODAY - active.start).dt.days + 30.4 * int(month) > DAYS
    assert staying @ beyond / staying.sum() == pytest.approx(0.2, abs=0.04)
    assert read("forecast").extrapolated_share.iloc[-1] == 1


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_shows_it_at_both_widths(forecast, look_at, width):
    _, read = forecast()
    page = look_at(forecast.folder / "out/report.html", width)
    assert page["pictures"] == 6 + 3
    assert f"about {read('forecast').customers.iloc[-1]:,.0f} should still be there" in page["text"]
    assert not re.search(r"\b(nan|None|inf)\b", page["text"])


def test_a_logs_purchases_are_those_of_steady_buyers(tmp_path):
    random, first = np.random.default_rng(0), pd.Timestamp("2024-01-01")
    chances, amounts = random.choice([0.01, 0.04], 800), random.choice([20, 60], 800)
    who, day = np.nonzero(random.random((800, 600)) < chances[:, None])
    log = pd.DataFrame({"id": who, "date": first + days(day), "amount": amounts[who]})
    log.to_csv(tmp_path / "log.csv", index=False)
    outcome = {"time": "date", "amount": "amount", "window": 60}
    config = {"data": {"source": str(tmp_path / "log.csv"), "id": "id", "transactions": outcome}}
    config |= {"model": {"members": 1}, "split": {"test": 0}, "output": str(tmp_path / "out")}
    churncast.run(config)
    result = churncast.forecast(config)
    values = pd.read_csv(result.paths["values.csv"])
    true = 365 * chances[values["id"]]
    assert values.purchases_within_12_months.sum() == pytest.approx(true.sum(), rel=0.08)
    assert np.corrcoef(values.spend_within_12_months, true * amounts[values["id"]])[0, 1] > 0.9
    assert list(result.paths) == ["values.csv"]


def test_a_table_of_months_and_one_of_durations_are_forecast_too(run_once, customers):
    rows = by_month(customers[:1500])
    durations = customers[:1500].assign(
        stay=(customers.end.fillna(TODAY) - customers.start).dt.days, left=customers.end.notna()
    )[["id", "plan", "fee", "stay", "left"]]
    for name, table, data, revenue in (
        ("periods", rows, {"time": "month", "amount": "mrr"}, "mrr"),
        ("durations", durations, {"duration": "stay", "event": "left", "unit": "days"}, "fee"),
    ):

        def lay_out(folder, name=name, table=table, data=data, revenue=revenue):
            table.to_csv(folder / "t.csv", index=False)
            config = {"data": {"source": "t.csv", "id": "id", name: data}, "output": "out"}
            return config | {
                "model": {"members": 1},
                "forecast": {"revenue": revenue, "new_customers": 10},
            }

        result = churncast.forecast(run_once(f"forecast of {name}", lay_out) / "config.yaml")
        total, active = result.figures.monthly.total, durations[~durations.left]
        true = np.exp(-365 * active.plan.map(RATES)).sum()
        # 600 departures leave the total after a year uncertain by about 2%.
        assert total.customers.mean[-1] == pytest.approx(true, rel=0.07)
        assert ("cohorts.csv" in result.paths) == (name == "periods")
        assert total.revenue.mean[0] == pytest.approx(
            20 * total.customers.mean[0] if name == "periods" else active.fee.sum()
        )


@pytest.mark.parametrize("periods", [("month", "year"), ("1 Month", "Annually")])
def test_a_yearly_invoice_is_not_a_months_revenue(forecast, customers, periods):
    is_yearly = customers.id % 4 == 0
    billed = customers.assign(
        amount=customers.fee * np.where(is_yearly, 12, 1),
        term=np.where(is_yearly, periods[1], periods[0]),
        arr=customers.fee * 12,
    )
    for column, cure in (("amount", "term"), ("arr", "year")):
        with pytest.raises(ChurncastError, match=f"Set forecast.revenue_per: {cure}"):
            forecast(billed, revenue=column)
        today = forecast(revenue=column, revenue_per=cure)[0].figures.monthly.total.revenue.mean[0]
        assert today == pytest.approx(customers.fee[customers.end.isna()].sum())
    # The same fee on both terms is a monthly one.
    assert forecast()[0].figures.monthly.total.revenue.mean[0] == pytest.approx(today)
    with pytest.raises(ChurncastError, match="'once' in 'term' is not a billing period"):
        forecast(billed.replace({periods[1]: "once"}), revenue="amount", revenue_per="term")
