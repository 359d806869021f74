"""Putting the forecast of a subscription business together."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from churncast.contact_list.prospects import require_outcomes
from churncast.evaluation.segments import Segments
from churncast.forecasting.cohorts import cohorts_of
from churncast.forecasting.customers import Customers, score_customers
from churncast.forecasting.growth import Growth, PastGrowth
from churncast.forecasting.history import read_history
from churncast.forecasting.levels import level_outlook
from churncast.forecasting.months import Months
from churncast.forecasting.new_customers import NewCustomers, arrivals_of
from churncast.forecasting.past import MONTHS_AGO, past_forecasts, sample_outcomes
from churncast.forecasting.projection import Survivors, Uncertainty, project
from churncast.forecasting.results import MonthlyForecast, MonthlyTotals, Projection, ScenarioResult
from churncast.forecasting.scenarios import NO_PROOF, Campaign, staying_under
from churncast.forecasting.values import Values, groups_of
from churncast.opening import opened
from churncore.arrays import Bools, Floats, ratio
from churncore.config import Forecast, Scenario
from churncore.config.request import Request
from churncore.execution.parallel import ordered_map
from churncore.feature_sources.inputs import Input, Source
from churncore.outcomes.schema import Schema
from churncore.survival.predictor import Predictor

_MANY_PAST_THE_DATA = 0.2


@dataclass(frozen=True)
class Question:
    """A table to forecast, with the model and the settings to use."""

    source: Source
    request: Request
    predictor: Predictor
    settings: Forecast
    segments: Segments
    campaign: Campaign | None


def monthly_forecast(question: Question) -> tuple[MonthlyForecast, Values, Input]:
    """Forecast customers and revenue by month.

    Returns:
        The forecast, each customer's value, and the opened input, for its date and its notes.
    """
    source, predictor, settings = question.source, question.predictor, question.settings
    trained, has_revenue = predictor.manifest.table, settings.revenue is not None
    with (
        opened(source, trained, question.request) as table,
        tempfile.TemporaryDirectory() as folder,
    ):
        require_outcomes(table)
        schema, months = table.schema, Months.ahead(table.schema, settings.months)
        history, reader = read_history(source, table, settings, folder)
        timeline = schema.churn.timeline()
        now = timeline.now if timeline else 0
        past_growth = PastGrowth(history, now, months.length, max(MONTHS_AGO))
        growth = past_growth.known()
        discount = np.log1p(settings.discount_rate) / 12 - growth.mean
        customers = score_customers(table, predictor, months, settings, discount, question.segments)
    spells = history.spells_of(customers.keys, now)
    is_today = history.rows_in_force(now) & history.in_service(now)[history.spell_of_row]
    notes = reader.notes(history.row_revenue[is_today], table.first_part.file)
    revenue = history.revenue(now)[spells] if has_revenue else None
    survivors = Survivors(customers.staying[0], customers.weight, None)
    if revenue is not None:
        # Those who pause today will resume, and about as many others will be pausing by then.
        billed = history.billed(now)[spells] @ customers.weight / (revenue @ customers.weight)
        survivors = replace(survivors, revenue=revenue * billed)

    past, new = [], None
    if timeline or settings.new_customers is not None:
        request = question.request.model_copy(update={"as_of": schema.as_of})
        with opened(source, trained, request, labelled=True) as outcomes:
            sample = sample_outcomes(outcomes, len(history.keys))
        past = list(past_forecasts(sample, history, past_growth, predictor, schema, has_revenue))
        if settings.new_customers is not None:
            arrivals = arrivals_of(settings.new_customers, history, schema, months)
            new = NewCustomers.like(sample, history, schema, arrivals, months.length, has_revenue)

    extrapolated = _extrapolated(customers, months)
    total, by_segment = _projections(
        survivors, customers, extrapolated, growth, months, schema, question
    )
    forecast = MonthlyForecast(
        dates=months.dates,
        total=total,
        segments=by_segment,
        extrapolated=extrapolated.tolist(),
        growth=np.expm1(12 * growth.mean),
        new=new.totals(predictor, months, growth, Scenario()) if new else None,
        scenarios=dict(_scenarios(survivors, customers, new, growth, months, question)),
        past=past,
        cohorts=cohorts_of(history, spells, survivors.staying, timeline, schema.as_of, months)
        if timeline and schema.as_of
        else None,
    )
    plain, discounted, within_the_data = customers.lifetimes
    values = Values(
        settings.value_months,
        customers.ids,
        customers.weight,
        customers.segments,
        np.nan_to_num(1 - ratio(within_the_data, discounted)).clip(0),
        None if revenue is None else revenue * discounted,
        lifetime=plain,
    )
    notes += _notes(forecast, growth, predictor.manifest.calendar is not None)
    return forecast.model_copy(update={"notes": notes}), values, table


def _extrapolated(customers: Customers, months: Months) -> Floats:
    """The share of the remaining customers who are past the data, today and after each month."""
    remaining = (month * customers.weight for month in customers.staying[0])
    shares = [
        ratio(own @ (customers.within_the_data < time), own.sum())
        for own, time in zip(remaining, months.times, strict=True)
    ]
    return np.asarray(np.nan_to_num(np.array(shares, float)))


def _projections(
    survivors: Survivors,
    customers: Customers,
    extrapolated: Floats,
    growth: Growth,
    months: Months,
    schema: Schema,
    question: Question,
) -> tuple[Projection, dict[str, dict[str, Projection]]]:
    """Project all of today's customers, and each segment of them."""
    manifest, random = question.predictor.manifest, np.random.default_rng(0)
    calendar, ago = manifest.calendar, 0
    if calendar and calendar.as_of and schema.as_of:
        ago = schema.time_between(schema.as_of, calendar.as_of)
    level = level_outlook(calendar, months.times, ago, random) or level_outlook(
        None, months.times, 0, random
    )
    assert level is not None
    uncertainty = Uncertainty(level.errors, manifest.events or np.inf, extrapolated[1:], growth)
    leaving = (1 - survivors.staying[-1]) * survivors.weight + 1e-9

    def of_segment(group: tuple[str, str, Bools]) -> tuple[str, str, Projection]:
        name, value, rows = group
        own = replace(uncertainty, events=uncertainty.events * leaving[rows].sum() / leaving.sum())
        return name, value, project(survivors.where(rows), own)

    by_segment: dict[str, dict[str, Projection]] = {}
    groups = groups_of(question.segments, customers.segments)
    for name, value, projection in ordered_map(of_segment, groups):
        by_segment.setdefault(name, {})[value] = projection
    return project(survivors, uncertainty), by_segment


def _scenarios(
    survivors: Survivors,
    customers: Customers,
    new: NewCustomers | None,
    growth: Growth,
    months: Months,
    question: Question,
) -> Iterator[tuple[str, ScenarioResult]]:
    with_other_features = iter(customers.staying[1:])
    for name, scenario in question.settings.scenarios.items():
        staying = next(with_other_features) if scenario.features else survivors.staying
        staying = staying_under(scenario, staying, customers.keys, months, question.campaign)
        own = replace(survivors, staying=staying)
        revenue = (
            None if own.revenue is None else own.total(own.revenue) * growth.factors(len(months))
        )
        totals = MonthlyTotals(
            customers=own.total().tolist(), revenue=None if revenue is None else revenue.tolist()
        )
        if new:
            totals += new.totals(question.predictor, months, growth, scenario)
        yield (
            name,
            ScenarioResult(
                totals=totals, changes_features=bool(scenario.features or scenario.new_customer_mix)
            ),
        )


def _notes(forecast: MonthlyForecast, growth: Growth, has_calendar: bool) -> Iterator[str]:
    """Say what the forecast rests on, where the reader could not guess it."""
    beyond = np.flatnonzero(np.array(forecast.extrapolated[1:]) >= _MANY_PAST_THE_DATA)
    if len(beyond):
        yield (
            f"From month {beyond[0] + 1} the forecast is extrapolated: over a fifth of the "
            "customers are then followed for longer than any in the data."
        )
    if not has_calendar:
        yield (
            "The data does not show how churn has moved over time, so the band leaves that out and "
            "is probably too narrow."
        )
    if forecast.total.revenue and abs(forecast.growth) >= 0.001:
        yield (
            f"Upgrades and downgrades have moved the revenue of those who stay by "
            f"{forecast.growth:+.1%} a year. The forecast goes on with that."
        )
    if growth.skips_prices:
        yield "Prices have changed in the past. The forecast assumes that they do not change again."
    for name, scenario in forecast.scenarios.items():
        if scenario.changes_features:
            yield f"The scenario {name!r} changes a feature. {NO_PROOF}"
