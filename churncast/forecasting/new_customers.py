"""The customers who are still to come: how many, of what kind, and how long they stay."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncast.forecasting.customers import monthly_survival, with_values
from churncast.forecasting.growth import Growth
from churncast.forecasting.history import History, customer_keys
from churncast.forecasting.months import Months
from churncast.forecasting.results import MonthlyTotals
from churncore.arrays import Floats
from churncore.config import Scenario
from churncore.config.forecast import RECENT
from churncore.errors import ChurncastError
from churncore.io.tables.parts import is_text, whole_table
from churncore.io.tables.reading import open_source
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.cell_shapes import Shape, count_shapes
from churncore.parsing.dates import DAY_FIRST, MONTH_FIRST, parse_dates
from churncore.parsing.numbers import parse_numbers
from churncore.survival.looking_ahead import look_ahead
from churncore.survival.predictor import Predictor, curves_of

_RECENT_MONTHS, _FEWEST_IN_A_MIX = 6, 200


def arrivals_of(
    setting: float | list[float] | str, history: History, schema: Schema, months: Months
) -> Floats:
    """Return how many customers join in each month, from `forecast.new_customers`."""
    if setting == RECENT:
        if (timeline := schema.churn.timeline()) is None:
            raise ChurncastError("forecast.new_customers: `recent` needs dates. Give a number.")
        # Those who were there when the records began did not join on that day.
        first = max(
            timeline.now - timeline.lag - _RECENT_MONTHS * months.length, float(history.start.min())
        )
        joined = float(history.weight @ ((history.start > first) & (history.start <= timeline.now)))
        setting = joined * months.length / max(timeline.now - timeline.lag - first, 1)
    if isinstance(setting, str):
        return _from_a_table(setting, months)
    if isinstance(setting, list) and len(setting) < len(months):
        raise ChurncastError(
            f"forecast.new_customers lists {len(setting)} months, and {len(months)} are needed."
        )
    return np.resize(np.array(setting, float), len(months))


def _from_a_table(path: str, months: Months) -> Floats:
    """Read a table with `month`, as a number from 1 or as a date, and one column of counts."""
    parts = open_source(path)
    names = parts[0].schema.names
    month = parts[0].find("month") or parts[0].find("date") or names[0]
    others = [name for name in names if name != month]
    count = parts[0].find("new_customers") or (others[0] if len(others) == 1 else "customers")
    cells = whole_table(parts, [month, count])
    numbers, counts = parse_numbers(cells[month], ".").values, _counts(cells[count], path)
    if not (numbers < 1000).all() and months.dates:
        # The right order of day and month is the one that gives each row a month of its own.
        orders = (parse_dates(cells[month], order).values for order in (DAY_FIRST, MONTH_FIRST))
        readings = (np.nan_to_num(days).astype("M8[D]").astype("M8[M]") for days in orders)
        found = max(readings, key=lambda reading: len(np.unique(reading)))
        numbers = (found - np.datetime64(months.dates[0], "M")).astype(float)
    for number in range(1, len(months) + 1):
        if (numbers == number).sum() != 1 or not counts[numbers == number] >= 0:
            when = f" ({months.dates[number]:%Y-%m})" if months.dates else ""
            raise ChurncastError(
                f"{path} needs one row for month {number}{when}, with 0 or more in {count!r}. "
                f"Write {month!r} as a number from 1, or as a date such as 2026-01-01."
            )
    return np.array([counts[numbers == number][0] for number in range(1, len(months) + 1)])


def _counts(cells: pa.Array, path: str) -> Floats:
    """Read numbers of customers, in which `1,200` is twelve hundred."""
    shapes = count_shapes(cells)
    doubtful = shapes.examples.get(Shape.POINT_OR_THOUSANDS)
    if doubtful and is_text(cells.type) and not shapes.decimal:
        raise ChurncastError(f"{path}: {doubtful} can be read in two ways. Write only its digits.")
    return parse_numbers(cells, shapes.decimal or ".").values


@dataclass(frozen=True)
class NewCustomers:
    """Arrivals who are like the customers who joined lately, as those were on their first day."""

    arrivals: Floats
    recent: Observations
    revenue: Floats | None
    """Each recent customer's first."""

    @classmethod
    def like(
        cls,
        sample: Observations,
        history: History,
        schema: Schema,
        arrivals: Floats,
        month: float,
        has_revenue: bool,
    ) -> NewCustomers:
        """Pick the recent customers from a sample of rows with their outcomes."""
        first = sample.where((sample.entry == 0) & (schema.churn.clock_start(sample) == 0))
        if not first:
            raise ChurncastError("forecast.new_customers: the data shows nobody's first day.")
        ago = np.nan_to_num(first.censor_time)
        recent = first.where(
            ago <= max(_RECENT_MONTHS * month, np.sort(ago)[:_FEWEST_IN_A_MIX][-1])
        )
        revenue = history.revenue(history.start)[history.spells_of(customer_keys(recent.batch[ID]))]
        return cls(arrivals, recent, revenue if has_revenue else None)

    def totals(
        self, predictor: Predictor, months: Months, growth: Growth, scenario: Scenario
    ) -> MonthlyTotals:
        """Count those who have joined and not left by the end of each month."""
        manifest, count = predictor.manifest, len(months)
        curves = curves_of(predictor, with_values(self.recent, scenario.features, manifest))
        # They arrive evenly, so at a month's end its arrivals are half a month old. In a table of
        # months they are all in their first.
        ages = (
            np.arange(count) + (0 if months.length == 1 and months.dates else 0.5)
        ) * months.length
        staying = monthly_survival(look_ahead(curves, np.zeros(len(curves)), manifest), ages)
        staying = staying ** (1 - scenario.churn_lower_by)
        shares = self._shares(scenario.new_customer_mix, manifest.table)

        def accumulated(by_age: Floats) -> list[float]:
            return [0.0, *np.convolve(self.arrivals, by_age)[:count].tolist()]

        if self.revenue is None:
            return MonthlyTotals(customers=accumulated(staying @ shares), revenue=None)
        earned = staying @ (shares * self.revenue) * growth.factors(count - 1)
        return MonthlyTotals(customers=accumulated(staying @ shares), revenue=accumulated(earned))

    def _shares(self, mix: dict[str, dict[str, float]], schema: Schema) -> Floats:
        """Weigh the recent customers to a mix. Values that it does not name share the rest."""
        weights = self.recent.weight / self.recent.weight.sum(dtype=float)
        for feature in (feature for feature in schema.features if feature.name in mix):
            values = np.char.lower(np.array(self.recent.batch[feature.key].to_pylist()))
            wanted = {value.lower(): share for value, share in mix[feature.name].items()}
            groups = [(repr(value), values == value, share) for value, share in wanted.items()]
            groups.append(
                ("any other value", ~np.isin(values, list(wanted)), 1 - sum(wanted.values()))
            )
            for name, rows, share in groups:
                if share < -1e-6:
                    raise ChurncastError(
                        f"new_customer_mix: the shares of {feature.name!r} add up to over 1."
                    )
                if share > 1e-6 and not weights[rows].any():
                    raise ChurncastError(
                        f"new_customer_mix: no recent customer has {name} in {feature.name!r}."
                    )
                weights[rows] *= max(share, 0) / max(weights[rows].sum(), 1e-30)
        return np.asarray(weights)
