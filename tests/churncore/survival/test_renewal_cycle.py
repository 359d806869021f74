"""Cycles of renewals: which tables show one, and how it continues a curve."""

import numpy as np
import pyarrow as pa
import pytest

import churncast
from churncore.outcomes.observations import Observations
from churncore.survival.curves import Curves, Remaining
from churncore.survival.cycle_search import find_cycle
from churncore.survival.renewal_cycle import RenewalCycle
from preprocessor.grid.intervals import choose_intervals, grid
from tests.businesses import DATES, TODAY, business, renewing


def cycle_of(table, unit="days", days=1):
    duration = np.round((table.end.fillna(TODAY) - table.start).dt.days.to_numpy() / days)
    columns = {"entry": 0 * duration, "duration": duration, "event": table.end.notna().to_numpy()}
    rows = Observations(pa.record_batch(columns))
    return find_cycle(rows, grid(choose_intervals(rows, 24), [], duration.max()), unit)


def with_one_spike(table, tenure):
    end = table.start + np.timedelta64(tenure, "D")
    leaves = (table.id % 4 == 0) & (end < table.end.fillna(TODAY))
    return table.assign(end=table.end.mask(leaves, end))


def test_a_yearly_cycle_is_found_among_monthly_renewals():
    assert cycle_of(renewing()).spikes == [(364, 365), (729, 730)]
    assert cycle_of(renewing(), "months", 30.4375).spikes == [(11, 12), (23, 24)]


def test_a_young_business_with_monthly_plans_has_a_monthly_cycle():
    assert cycle_of(renewing(days=200, yearly=0)).length == pytest.approx(30.4, abs=0.1)


def test_a_small_table_keeps_what_it_shows_of_later_tenures():
    for seed in range(5):
        cycle = cycle_of(renewing(500, seed, yearly=0))
        assert cycle is None or cycle.known_until > 500


@pytest.mark.parametrize(
    "table",
    [
        *(business(seed=seed, shape=shape) for seed, shape in enumerate((0.5, 1, 2))),
        with_one_spike(business(days=55), 30),
        with_one_spike(business(), 365),
    ],
    ids=["falling", "constant", "rising", "the end of a trial", "a spike that did not recur"],
)
def test_a_table_without_a_cycle_gets_none(table):
    assert cycle_of(table) is None


def test_each_customer_repeats_their_own_renewal():
    edges = [364.0, 365.0, 729.0, 730.0, 1000.0, 1090.0]
    yearly, steady = -0.3 * np.array([0, 1, 1, 2, 2, 2]), -0.001 * np.array(edges)
    cycle = RenewalCycle(
        length=365.25, spikes=[(364, 365), (729, 730)], known_until=1000, cycles_ahead=4
    )
    curves = cycle.continued(Curves.on_grid(edges, np.stack([yearly, steady], axis=1)))
    for tenure, horizon, renewals in ((1070, 30, 1), (1100, 300, 0), (1450, 30, 1), (700, 800, 3)):
        logs = Remaining.after(curves, np.full(2, float(tenure))).log_survival(horizon)
        assert logs == pytest.approx([-0.3 * renewals, -0.001 * horizon])
    far = Remaining.after(curves, np.full(2, 9000.0)).log_survival(365.25)
    assert far == pytest.approx([-0.3, -0.36525])


@pytest.mark.parametrize("days", [1095, 1105], ids=["nobody reached it", "a few reached it"])
def test_those_about_to_reach_a_renewal_past_the_data_get_its_risk(days):
    # The second renewal has 200 yearly leavers, so a quarter is over three standard errors.
    table = renewing(days=days)
    export = table.drop(columns=["risk", "tenure"])
    model = churncast.fit(export, id="id", **DATES, horizons=[90], model={"members": 2})
    risk, is_yearly = model.predict(export).churn_90, table.plan == "yearly"
    due = is_yearly & table.tenure.between(1096 - 90, 1095)
    assert risk[due].sum() == pytest.approx(table.risk[due].sum(), rel=0.25)
    assert risk[is_yearly & table.tenure.between(740, 1000)].mean() < risk[due].mean() / 5
