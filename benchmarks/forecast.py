"""The forecast: how often its bands hold, its purchases beside BG/NBD, and its speed.

FOLDER holds eusavings.parquet and cdnow.txt.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from lifetimes import BetaGeoFitter, GammaGammaFitter

import churncast
from benchmarks import commands
from benchmarks.commands import check
from churncast.forecasting.monthly import Question, monthly_forecast
from churncast.forecasting.purchases import expected_purchases
from churncast.forecasting.results import MonthlyForecast
from churncore.config import Forecast
from churncore.config.request import Request
from churncore.feature_sources.inputs import Source
from churncore.io.frames import as_part

TODAY, PAST_DAYS, FUTURE_DAYS = pd.Timestamp("2025-12-31"), 1095, 370
FIRST_SEED = 200  # The band's drift was chosen on the seeds below this.


def forecast_of(table: pd.DataFrame, day: pd.Timestamp, revenue: str | None) -> MonthlyForecast:
    """Train the default model on a table's `start` and `end` as known on a day, and forecast."""
    known = table[table.start <= day].assign(end=lambda rows: rows.end.where(rows.end <= day))
    model = churncast.fit(known, start="start", end="end", as_of=day.date())
    source, request = Source([as_part(known)]), Request(as_of=day.date())
    return monthly_forecast(
        Question(source, request, model._predictor, Forecast(revenue=revenue), {}, None)
    )[0]


def simulated_business(seed: int) -> pd.DataFrame:
    """Customers with their future. With an odd seed, churn wanders, jumps or has bad months."""
    random, months = np.random.default_rng(seed), (PAST_DAYS + FUTURE_DAYS) // 30 + 1
    rows, steps = random.integers(2000, 9000), random.normal(size=months)
    shocks = [
        0.06 * steps.cumsum(),
        0.15 * np.convolve(steps, 0.7 ** np.arange(12))[:months],
        (0.4 * steps * (random.random(months) < 0.04)).cumsum(),
        0.05 * random.normal(size=months) + 0.6 * steps * (random.random(months) < 0.08),
    ]
    level = np.exp(shocks[seed // 2 % 4] * (seed % 2)).repeat(30)[: PAST_DAYS + FUTURE_DAYS]
    x, is_pro = random.normal(size=rows), random.random(rows) < 0.4
    start, shape = random.integers(PAST_DAYS, size=rows), random.uniform(0.7, 1.2)
    ages = (np.arange(len(level) + 1) - start[:, None]).clip(0) / random.uniform(500, 1500)
    hazards = np.diff(ages**shape) * level * np.exp(0.5 * x - 0.6 * is_pro)[:, None]
    end = (hazards.cumsum(axis=1) < random.exponential(size=(rows, 1))).sum(axis=1) + 1
    first = TODAY - pd.Timedelta(days=PAST_DAYS)
    dates = {
        name: first + pd.to_timedelta(days, "D") for name, days in (("start", start), ("end", end))
    }
    return pd.DataFrame(dates | {"x": x.round(2), "fee": np.where(is_pro, 90, 30)})


def outcomes(table: pd.DataFrame, forecast: MonthlyForecast, month: int) -> pd.DataFrame:
    """Today's customers who are really still there after a month of the forecast."""
    today, then = (pd.Timestamp(forecast.dates[index]) for index in (0, month))
    return table[(table.start <= today) & ~(table.end <= then)]


def coverage(_: Path, businesses: int) -> bool:
    """How often the truth lies in the band, for customers and revenue at months 3 and 12."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + businesses):
        forecast = forecast_of(table := simulated_business(seed), TODAY, "fee")
        for month in (3, 12):
            there = outcomes(table, forecast, month)
            for (name, band), true in zip(
                forecast.total, (len(there), there.fee.sum()), strict=True
            ):
                width = (band.high[month] - band.low[month]) / band.mean[month]
                rows.append(
                    (
                        name,
                        month,
                        bool(seed % 2),
                        band.low[month] <= true <= band.high[month],
                        width,
                    )
                )
    found = pd.DataFrame(rows, columns=["figure", "month", "shocks", "covered", "width"])
    print(found.groupby(["figure", "month", "shocks"]).mean().round(3))
    shares = found.groupby(["figure", "month"]).covered.mean()
    met = [check(f"{key} off 90% by", round(abs(v - 0.9), 6), 0.05) for key, v in shares.items()]
    return all(met)


def savings(folder: Path, _: int) -> bool:
    """Forecast the savings policies from each year's end. It has no target."""
    table = pd.read_parquet(folder / "eusavings.parquet").drop(columns="policy_id")
    table["start"] = pd.to_datetime(table.pop("issue_date"))
    table["end"] = pd.to_datetime(table.pop("termination_date")).mask(
        table.pop("lapse_reason") == "In force"
    )
    for year in range(2001, 2007):
        forecast = forecast_of(table, pd.Timestamp(year, 12, 31), None)
        for month in (3, 12):
            band, true = forecast.total.customers, len(outcomes(table, forecast, month))
            left = band.mean[0] - np.array(
                [true, band.mean[month], band.high[month], band.low[month]]
            )
            print(f"{year}, month {month}: left, forecast and its band {left.round()}", flush=True)
    return True


def purchases(folder: Path, _: int) -> bool:
    """CDNOW's usual split: 39 weeks to learn from, and the next 9 months to forecast."""
    log = pd.read_csv(folder / "cdnow.txt", sep=r"\s+", parse_dates=["date"], date_format="%Y%m%d")
    days = log.groupby(["customer_id", "date"], as_index=False).dollar_value.sum()
    cut = pd.Timestamp("1997-09-30")
    known, later = days[days.date <= cut], days[days.date > cut].groupby("customer_id")
    model = churncast.fit(known, id="customer_id", time="date", amount="dollar_value", window=90)
    values, _ = expected_purchases(Source([as_part(known)]), Request(), model._predictor, 9, {})
    ids = values.ids.to_pandas().astype(int)

    by_customer, repeats = known.groupby("customer_id"), known[known.customer_id.duplicated()]
    first, frequency = by_customer.date.min(), by_customer.size() - 1
    summary = frequency, (by_customer.date.max() - first).dt.days / 7, (cut - first).dt.days / 7
    spent = repeats.groupby("customer_id").dollar_value.mean().reindex(first.index, fill_value=0)
    counts = BetaGeoFitter().fit(*summary).predict(39, *summary).fillna(0)
    amounts = GammaGammaFitter().fit(frequency[spent > 0], spent[spent > 0])
    spend = counts * amounts.conditional_expected_average_profit(frequency, spent)
    for name, true, *forecasts in (
        ("purchase days", later.size(), values.purchases, counts[ids]),
        ("spend", later.dollar_value.sum(), values.value, spend[ids]),
    ):
        true = true.reindex(ids, fill_value=0).to_numpy()
        print(f"{name} of {len(ids):,} active customers: {true.sum():,.0f}")
        for title, forecast in zip(
            ("churncast", "BG/NBD"), map(np.asarray, forecasts), strict=True
        ):
            mae, rmse = np.abs(forecast - true).mean(), np.mean((forecast - true) ** 2) ** 0.5
            print(f"  {title}: {forecast.sum():,.0f}, MAE {mae:.3f}, RMSE {rmse:.3f}")
    return True


def speed(_: Path, __: int) -> bool:
    """Whole commands on a table with a million active customers."""
    with tempfile.TemporaryDirectory() as name:
        source, config = Path(name, "customers.parquet"), Path(name, "config.yaml")
        commands.churncast("simulate", source, "--rows", 2_100_000)
        data = {"source": str(source), "id": "customer_id"}
        data["subscriptions"] = {"start": "start_date", "end": "end_date"}
        forecast = {"revenue": "monthly_fee", "new_customers": "recent"}
        config.write_text(yaml.safe_dump({"data": data, "forecast": forecast, "output": "out"}))
        commands.churncast("run", config)
        predict = commands.churncast("predict", Path(name, "out"), source, Path(name, "p.csv"))
        usage = commands.churncast("forecast", config)
        active = len(pd.read_csv(Path(name, "out/values.csv")))
    print(f"{active:,} active customers: predict {predict}, forecast {usage}")
    return check("seconds more", usage.seconds - predict.seconds, 10) & check(
        "GB", usage.gigabytes, 2
    )


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parts = {part.__name__: part for part in (coverage, savings, purchases, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--businesses", type=int, default=100)
    arguments = parser.parse_args()
    met = [parts[name](arguments.folder, arguments.businesses) for name in arguments.parts]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
