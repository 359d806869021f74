"""The forecast's own record: how it would have done if it had been made months ago."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from churncast.forecasting.customers import longest_known, monthly_survival
from churncast.forecasting.growth import PastGrowth
from churncast.forecasting.history import History, customer_keys
from churncast.forecasting.levels import level_outlook
from churncast.forecasting.months import month_length
from churncast.forecasting.projection import Survivors, Uncertainty, project
from churncast.forecasting.results import MonthlyTotals, PastForecast
from churncore.execution.parallel import ordered_map
from churncore.feature_sources.inputs import Input
from churncore.io.tables.parts import Rows
from churncore.outcomes.observations import Observations, concatenate, text_ids
from churncore.outcomes.schema import ID, Schema
from churncore.survival.looking_ahead import look_ahead
from churncore.survival.predictor import Predictor, curves_of
from serving.inputs.observations import observe_rows, over_rows

MONTHS_AGO = (12, 6, 3)
_CUSTOMERS_SAMPLED, _FEWEST = 20_000, 20


def sample_outcomes(table: Input, spells: int) -> Observations:
    """Read all rows of a sample of the customers, from an input that was opened with outcomes."""

    def sampled(rows: Rows) -> Observations:
        keys = customer_keys(text_ids(rows, table.schema.columns.id, table.several_files))
        picked = rows.take(np.flatnonzero(keys < _CUSTOMERS_SAMPLED / spells))
        observations, rejected = observe_rows(picked, table, labelled=True)
        return observations.where(rejected.usable)

    return concatenate(list(over_rows(table, sampled)))


def past_forecasts(
    sample: Observations,
    history: History,
    growth: PastGrowth,
    predictor: Predictor,
    schema: Schema,
    has_revenue: bool,
) -> Iterator[PastForecast]:
    """Forecast the customers of 12, 6 and 3 months ago, where enough was known by then.

    Their features, the level of churn and the growth of revenue are those known at the time. How
    features set customers apart comes from today's model, which is not trained again.
    """
    manifest, timeline = predictor.manifest, schema.churn.timeline()
    if timeline is None or manifest.calendar is None:
        return
    as_of = schema.as_of
    assert as_of is not None
    since_training = schema.time_between(manifest.calendar.as_of or as_of, as_of)
    # Whole months of 30 days fall on the dates of snapshots.
    month, rows = max(int(month_length(schema)), 1), sample.followed_to_the_end()
    billed = cache(history.billed)  # The three forecasts ask for many of the same dates.
    for months_ago in MONTHS_AGO:
        ago, times = months_ago * month, month * np.arange(months_ago + 1.0)
        then, tenure = timeline.followed_until - ago, rows.censor_time - ago
        is_there = (tenure >= rows.entry) & (rows.duration > tenure) & ~(tenure >= rows.until)
        before_the_model = ago + timeline.now - timeline.followed_until - since_training
        level = level_outlook(manifest.calendar, times, before_the_model, np.random.default_rng(0))
        if level is None or is_there.sum() < _FEWEST or then < timeline.observed_from:
            continue
        active, tenure = rows.where(is_there), tenure[is_there]
        remaining = look_ahead(curves_of(predictor, active), tenure, manifest, np.nan)
        steps = np.diff(np.log(monthly_survival(remaining, times).clip(1e-30)), axis=0, prepend=0)
        staying = np.exp(np.cumsum(steps * np.append(0, level.forecast)[:, None], axis=0))

        base, revenue = history.in_service(then) * history.weight, history.revenue(then)
        weight = active.weight * base.sum() / active.weight.sum()
        own = revenue[history.spells_of(customer_keys(active.batch[ID]), then)]
        own *= (base @ billed(then)) / max(float(weight @ own), 1e-30)
        uncertainty = Uncertainty(
            level.errors,
            (manifest.events or np.inf) * level.share_known,
            (tenure + times[1:, None] > longest_known(manifest)).mean(axis=1),
            growth.known(months_ago),
        )
        remained, earned = [], []
        for time, amounts in zip(times, ordered_map(billed, then + times), strict=True):
            still_there = base * (history.end > then + time)
            remained.append(still_there.sum())
            earned.append(still_there @ amounts)
        yield PastForecast(
            months_ago=months_ago,
            dates=[schema.date_before(timeline.now - then - time) or as_of for time in times],
            forecast=project(Survivors(staying, weight, own if has_revenue else None), uncertainty),
            actual=MonthlyTotals(customers=remained, revenue=earned if has_revenue else None),
        )
