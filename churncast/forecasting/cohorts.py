"""Retention by signup month and age: what was observed, continued by the forecast."""

from datetime import date

import numpy as np

from churncast.forecasting.history import History
from churncast.forecasting.months import Months
from churncast.forecasting.results import Cohorts
from churncore.arrays import Floats, Ints
from churncore.outcomes.definition import Timeline

_MOST_COHORTS = 120
_ROUNDING = 1e-6


def cohorts_of(
    history: History, spells: Ints, staying: Floats, timeline: Timeline, as_of: date, months: Months
) -> Cohorts | None:
    """Follow those who started in each calendar month. Someone who came back starts anew.

    Args:
        history: All spells.
        spells: Those of today's customers.
        staying: Their survival today and after each month, shape (months + 1, customers).
        timeline: The table's place in time.
        as_of: Its as-of date.
        months: The forecast's months.

    Returns:
        The cohorts of the last ten years that started after the records began, if there are any.
    """
    names = np.datetime64(as_of, "M") + np.arange(1 - _MOST_COHORTS, 1).astype("timedelta64[M]")
    edges = timeline.period_of(names.astype("datetime64[D]").astype(float))
    cohort = np.searchsorted(edges, history.start, "right") - 1
    is_counted = (
        (cohort >= 0) & (history.start <= timeline.now) & (edges[cohort] >= timeline.observed_from)
    )
    weight, ages = history.weight * is_counted, _MOST_COHORTS + len(months) + 2
    cohort = cohort.clip(0)

    def summed(rows: Ints, age: Floats, amounts: Floats) -> Floats:
        cells = cohort[rows] * ages + np.clip(age, 0, ages - 1).astype(int)
        sums = np.bincount(cells, weight[rows] * amounts, _MOST_COHORTS * ages)
        return np.asarray(sums, float).reshape(-1, ages)

    left = np.flatnonzero(history.end < np.inf)
    stay = (history.end - history.start)[left] / months.length
    lost = summed(left, np.maximum(np.ceil(stay - _ROUNDING), 1), np.ones(len(left)))
    age_now = (timeline.now - history.start) / months.length
    # Each customer's next birthday in months falls somewhere within the forecast's next month.
    reached, before = np.floor(age_now[spells] + _ROUNDING), staying[0]
    share = (reached + 1 - age_now[spells]).astype(np.float32)
    for month in range(1, len(months) + 1):
        after = staying[month - 1] + share * (staying[month] - staying[month - 1])
        lost, before = lost + summed(spells, reached + month, before - after), after

    sizes, youngest = np.bincount(cohort, weight, _MOST_COHORTS), np.full(_MOST_COHORTS, np.inf)
    np.minimum.at(youngest, cohort[is_counted], age_now[is_counted])
    if not len(shown := np.flatnonzero(sizes)):
        return None
    observed = np.floor(youngest[shown] + _ROUNDING).astype(int)
    retention = (1 - lost[shown].cumsum(axis=1) / sizes[shown, None]).clip(0).round(4)
    return Cohorts(
        names=names[shown].astype(str).tolist(),
        sizes=sizes[shown].tolist(),
        retention=[
            row[: last + len(months) + 1].tolist()
            for row, last in zip(retention, observed, strict=True)
        ],
        observed_until=observed.tolist(),
    )
