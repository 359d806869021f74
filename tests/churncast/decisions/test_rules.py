import numpy as np
import pytest

from churncast import decisions
from churncast.decisions.targeting import Limit
from churncast.monitoring.drift import shift_between

COSTS = {"value": 400, "cost": 10, "save_rate": 0.5}


def test_the_ideal_curves_optimum_is_the_published_one():
    best = decisions.ideal_roc_optimum(q=0.61, prevalence=0.04, **COSTS)
    figures = best.specificity, best.sensitivity, best.utility, best.nobody, best.everybody
    assert figures == pytest.approx((0.77, 0.577, 386.174, 384, 382), abs=5e-4)


def test_scores_drawn_from_an_ideal_curve_give_its_q_and_its_optimum():
    random = np.random.default_rng(0)
    outcome, share = random.random(400_000) < 0.04, random.random(400_000)
    score = -np.where(outcome, (1 - (1 - share) ** 0.61) ** (1 / 0.61), share)
    assert decisions.fit_ideal_roc(outcome, score) == pytest.approx(0.61, abs=0.01)
    best = decisions.empirical_roc_optimum(outcome, score, **COSTS)
    assert best.utility - best.nobody == pytest.approx(2.174, abs=0.1)
    judged = decisions.judge_rule(outcome, score, best.threshold, **COSTS)
    assert judged.gain.value == pytest.approx(best.utility - best.nobody)


def test_cost_thresholds():
    assert decisions.cost_threshold(false_positive=1, false_negative=5) == pytest.approx(1 / 6)
    assert decisions.cost_threshold(**COSTS) == pytest.approx(0.05)
    assert decisions.cost_threshold(10, 400, true_positive=210) == pytest.approx(0.05)


def test_the_prior_correction():
    assert decisions.correct_prior(0.5, sampled=0.2, target=0.08) == pytest.approx(
        0.258065, abs=1e-6
    )
    assert decisions.correct_prior([0, 0.2, 1], 0.2, 0.08) == pytest.approx([0, 0.08, 1])


@pytest.mark.parametrize("seed", range(30))
def test_the_threshold_under_a_cap_is_the_one_that_brute_force_finds(seed):
    random = np.random.default_rng(seed)
    outcome = np.append(random.random(40) < 0.4, [True, False])
    score, cap = (
        random.integers(8, size=42) + 2 * outcome * (seed % 2),
        random.choice([0, 0.05, 0.2, 0.5, 1]),
    )
    points = [((score[outcome] >= t).mean(), t, (score[~outcome] >= t).mean()) for t in set(score)]
    best = max((point for point in points if point[2] <= cap), default=(0, np.inf, 0))
    found = decisions.threshold_at_fpr(outcome, score, cap=cap)
    assert (found.recall, found.threshold, found.fpr) == pytest.approx(best)
    assert found.feasible == np.isfinite(best[1])


def test_a_recalibration_is_kept_only_where_it_helps():
    random = np.random.default_rng(0)
    truth = random.beta(1, 5, 20_000)
    outcome, skewed = random.random(20_000) < truth, 1 - np.exp(-3 * np.log1p(-truth) ** 2)
    assert decisions.recalibrate(outcome, skewed)(skewed) == pytest.approx(truth, abs=0.02)
    assert (decisions.recalibrate(outcome, truth)(truth) == truth).all()
    found = decisions.judge_calibration(outcome, truth)
    assert [band.cases for band in found.bands] == [2000] * 10
    assert sum(b.observed.low < b.predicted < b.observed.high for b in found.bands) >= 8


def test_choosing_keeps_to_every_limit_and_passes_over_those_who_do_not_fit():
    gain, cost = [9, 8, 7, 6, 5, -1], [4, 4, 4, 1, 1, 0]
    assert decisions.choose(gain).tolist() == [0, 1, 2, 3, 4]
    assert decisions.choose(gain, cost, budget=9).tolist() == [0, 1, 3]
    assert decisions.choose(gain, capacity=2, held_out=[1, 0, 0, 1, 0, 0]).tolist() == [0, 1, 2]
    one_of_each = Limit(np.array([0, 0, 1, 1, 2, 2]), np.ones(6), np.ones(3))
    assert decisions.choose(gain, limits=[one_of_each]).tolist() == [0, 2, 4]
    assert len(decisions.choose([1] * 9, 0.1, budget=0.3)) == 3


def test_a_portfolio_by_hand():
    found = decisions.portfolio([0.5, 0.1, 0.01], [1, 1, 0], [100, 300, 50], 10, 0.5)
    assert vars(found.policy) == pytest.approx(
        {
            "contacted": 2,
            "contact_rate": 2 / 3,
            "cost": 20,
            "expected_saves": 0.3,
            "net_gain": 20,
            "break_even_save_rate": 0.25,
        }
    )
    assert (found.nobody.net_gain, found.everybody.net_gain) == pytest.approx((0, 10.25))


def test_contacts_bias_the_next_training_set_and_a_holdout_does_not():
    found = decisions.simulate_feedback(np.linspace(0.1, 0.5, 5000), save_rate=0.4, holdout=0.1)
    rates = found.untouched, found.without_holdout.value, found.with_holdout.value
    assert rates == pytest.approx((0.3, 0.18, 0.3), abs=0.004)
    assert found.with_holdout.error == pytest.approx(np.sqrt(0.3 * 0.7 / 500), rel=0.15)


def test_a_shift_is_scipys_chi_square():
    from scipy.stats import chi2_contingency

    counts = [[50, 30, 20], [90, 40, 70]]
    assert shift_between(*counts).p_value == pytest.approx(chi2_contingency(counts).pvalue)
