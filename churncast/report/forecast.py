"""The charts of the report's forecast."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.patches import Patch

from churncast.forecasting.results import Band, Cohorts, MonthlyForecast
from churncast.report import charts

_MOST_COHORTS, _LABELLED_COHORTS, _LABELLED_MONTHS = 36, 12, 6


def forecast_charts(forecast: MonthlyForecast) -> dict[str, charts.Axes]:
    """Draw the customers, any revenue and any cohorts, by the name of their picture."""
    drawn = {"customers": _by_month(forecast, "customers", "Customers")}
    if forecast.total.revenue:
        drawn["revenue"] = _by_month(forecast, "revenue", "Revenue a month")
    return drawn | ({"cohorts": _cohorts(forecast.cohorts)} if forecast.cohorts else {})


def _by_month(forecast: MonthlyForecast, name: str, title: str) -> charts.Axes:
    """Draw today's forecast, and the earlier ones against what happened."""
    axes = charts.new_axes("" if forecast.dates else "Months from now", title, (4.8, 3.8))

    def draw(times: Any, band: Band, style: str, color: str, label: str | None) -> None:
        axes.fill_between(times, band.low, band.high, color=color, alpha=0.2, linewidth=0)
        axes.plot(times, band.mean, style, color=color, label=label)

    times: Any = forecast.dates or range(len(forecast.extrapolated))
    draw(times, getattr(forecast.total, name), "-", charts.BLUE, "Today's customers")
    if forecast.new:
        axes.plot(
            times, getattr(forecast.with_new, name), color=charts.GREEN, label="With new ones"
        )
    for number, past in enumerate(forecast.past):
        labels = (None, None) if number else ("Earlier forecasts", "What happened")
        draw(past.dates, getattr(past.forecast, name), "--", charts.ORANGE, labels[0])
        axes.plot(
            past.dates, getattr(past.actual, name), color="black", linewidth=1, label=labels[1]
        )
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    if forecast.dates:
        shown = sorted({*forecast.dates, *(day for past in forecast.past for day in past.dates)})
        first, last = np.array([shown[0], shown[-1]], "datetime64[M]").astype(int)
        months = np.arange(first + 1, last + 1).astype("datetime64[M]")
        ticks = months[:: -(-len(months) // _LABELLED_MONTHS)].astype("datetime64[D]").tolist()
        axes.set_xticks(ticks, [day.strftime("%b\n%Y") for day in ticks])
    charts.legend(axes)
    return axes


def _cohorts(cohorts: Cohorts) -> charts.Axes:
    """Draw the latest cohorts' retention as a heat map, with the forecast part hatched."""
    names, rows = cohorts.names[-_MOST_COHORTS:], cohorts.retention[-_MOST_COHORTS:]
    observed = cohorts.observed_until[-_MOST_COHORTS:]
    ages = max(map(len, rows))
    shares = np.array([[*row, *[np.nan] * (ages - len(row))] for row in rows])
    axes = charts.new_axes("Months since they joined", "", (4.8, 4.2))
    image = axes.imshow(shares, cmap="YlGnBu", vmin=0, vmax=1, aspect="auto", interpolation="none")
    style = {"fill": False, "hatch": "////", "linewidth": 0}
    last, ends = np.array(observed) + 0.5, np.array([len(row) for row in rows]) - 0.5
    axes.barh(range(len(rows)), ends - last, 1, last, edgecolor="white", **style)
    axes.stairs(
        last,
        np.arange(len(rows) + 1) - 0.5,
        orientation="horizontal",
        baseline=None,
        color=charts.ORANGE,
        linewidth=1.5,
    )
    labelled = range(0, len(names), -(-len(names) // _LABELLED_COHORTS))
    axes.set_yticks(labelled, [names[row] for row in labelled])
    axes.set(xlim=(-0.5, ages - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(False)
    axes.figure.colorbar(image, format=ticker.PercentFormatter(1), label="Still customers")
    keys = [
        Patch(color=charts.BLUE, label="Observed"),
        Patch(facecolor=charts.BLUE, edgecolor="white", hatch="////", label="Forecast"),
    ]
    charts.legend(axes, handles=keys)
    return axes
