import numpy as np
import pytest
from scipy.integrate import quad

from churncore.survival.curves import Curves, Remaining, bucket_index, bucket_names

EDGES = [10.0, 30.0, 31.0, 100.0]


def exponential(rates):
    return Curves.on_grid(EDGES, -np.outer(EDGES, rates))


@pytest.mark.parametrize("time", [0, 3.5, 10, 30.5, 100, 170, 5000])
def test_a_constant_rate_gives_the_exponential_curve_everywhere(time):
    rates = np.array([0, 0.001, 0.02])
    assert exponential(rates).survival(time) == pytest.approx(np.exp(-rates * time))


@pytest.mark.parametrize("rates", [[], [0.01], [0, 0.001, 0.02]])
def test_several_times_are_read_at_once(rates):
    times, curves = [3.5, 30.5, 170], exponential(rates)
    remaining = Remaining.after(curves, 40.0 * np.arange(len(rates)))
    for some in (curves, remaining):
        assert some.log_survival_at(times) == pytest.approx(-np.outer(times, rates))


def test_a_constant_rate_has_no_memory_even_where_the_curve_underflows():
    remaining = Remaining.after(exponential([0.02] * 3), np.array([0, 25, 1e6]))
    assert remaining.churn(30) == pytest.approx(1 - np.exp(-0.6))
    assert remaining.lifetime(200) == pytest.approx((1 - np.exp(-4)) / 0.02)


def test_a_spike_in_the_last_interval_does_not_become_the_rate_past_it():
    curves = Curves.on_grid([99.0, 100.0], np.array([[0.0], [-0.5]]))
    assert Remaining.after(curves, np.array([400.0])).churn(10) == pytest.approx(1 - np.exp(-0.1))


def test_lifetime_is_the_area_under_the_curve_from_now():
    random = np.random.default_rng(0)
    logs = -np.cumsum(random.exponential(0.3, (4, 6)) * (random.random((4, 6)) < 0.8), axis=0)
    tenure = np.array([0, 5, 10, 30.5, 90, 140])
    curves = Curves.on_grid(EDGES, logs)
    areas = [
        quad(lambda t, row=row: curves.survival(t)[row], now, now + 60, points=EDGES)[0]
        for row, now in enumerate(tenure)
    ]
    expected = areas / curves.survival(tenure)
    assert Remaining.after(curves, tenure).lifetime(60) == pytest.approx(expected)


def test_the_bucket_is_the_first_whose_edge_is_at_or_below_the_threshold():
    survival = np.array([[0.4, 0.3], [0.5, 0.2], [0.6, 0.5], [0.9, 0.51]])
    names = np.array(bucket_names([60, 120.5]))
    found = names[bucket_index(np.log(survival.T), 0.5)]
    assert found.tolist() == ["0-60", "0-60", "60-120.5", "120.5+"]
