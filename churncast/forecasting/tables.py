"""The tables that `churncast forecast` writes by month and by cohort."""

from typing import Any

import numpy as np
import pyarrow as pa

from churncast.forecasting.results import (
    BY_SEGMENT,
    COHORTS,
    FORECAST,
    SCENARIOS,
    Cohorts,
    MonthlyForecast,
    MonthlyTotals,
    Projection,
)
from churncast.forecasting.scenarios import NO_PROOF


def tables_of(forecast: MonthlyForecast) -> dict[str, pa.Table]:
    """Return each table that has rows, by its file's name."""
    count = len(forecast.extrapolated) - 1
    dates = pa.array(forecast.dates[1:] if forecast.dates else [None] * count, pa.date32())

    def by_month(labels: dict[str, str], columns: dict[str, Any]) -> pa.Table:
        repeated = {name: pa.repeat(text, count) for name, text in labels.items()}
        return pa.table(repeated | {"month": np.arange(1, count + 1), "date": dates} | columns)

    new = _totals(forecast.new, "new_{}") if forecast.new else {}
    extrapolated = {"extrapolated_share": np.round(forecast.extrapolated[1:], 3)}
    usual = _totals(forecast.with_new, "{}")
    scenarios = []
    for name, scenario in forecast.scenarios.items():
        columns = _totals(scenario.totals, "{}")
        columns |= {f"{key}_change": (columns[key] - usual[key]).round(2) for key in usual}
        note = pa.scalar(NO_PROOF if scenario.changes_features else None, pa.string())
        scenarios.append(by_month({"scenario": name}, columns | {"note": pa.repeat(note, count)}))
    pieces = {
        FORECAST: [by_month({}, _bands(forecast.total) | new | extrapolated)],
        BY_SEGMENT: [
            by_month({"segment": column, "value": value}, _bands(projection))
            for column, projections in forecast.segments.items()
            for value, projection in projections.items()
        ],
        SCENARIOS: scenarios,
        COHORTS: [_cohorts(forecast.cohorts)] if forecast.cohorts else [],
    }
    return {name: pa.concat_tables(tables) for name, tables in pieces.items() if tables}


def _bands(projection: Projection) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for name, band in projection:
        if band:
            parts = {name: band.mean, f"{name}_low": band.low, f"{name}_high": band.high}
            columns |= {key: np.round(values[1:], 2) for key, values in parts.items()}
    return columns


def _totals(totals: MonthlyTotals, form: str) -> dict[str, np.ndarray]:
    return {form.format(name): np.round(values[1:], 2) for name, values in totals if values}


def _cohorts(cohorts: Cohorts) -> pa.Table:
    rows = zip(cohorts.names, cohorts.sizes, cohorts.retention, cohorts.observed_until, strict=True)
    return pa.Table.from_pylist(
        [
            {
                "cohort": name,
                "customers": size,
                "age": age,
                "retention": share,
                "status": "observed" if age <= last else "forecast",
            }
            for name, size, shares, last in rows
            for age, share in enumerate(shares)
        ]
    )
