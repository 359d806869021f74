import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from churncast import ChurncastError, decisions


def scored(seed, rows=3000, digits=2):
    random = np.random.default_rng(seed)
    chance = random.beta(1, 6, rows)
    return random.random(rows) < chance, chance.round(digits), random.uniform(0.2, 3, rows)


@pytest.mark.parametrize(("seed", "digits"), [(0, 1), (1, 2), (2, 12)])
def test_metrics_equal_scikit_learns(seed, digits):
    outcome, score, weights = scored(seed, digits=digits)
    for weight in (None, weights):
        pairs = [
            (decisions.roc_auc, metrics.roc_auc_score),
            (decisions.pr_auc, metrics.average_precision_score),
            (decisions.brier_score, metrics.brier_score_loss),
        ]
        for ours, theirs in pairs:
            assert ours(outcome, score, weight) == pytest.approx(
                theirs(outcome, score, sample_weight=weight)
            )
    whole, auc = decisions.judge_ranking(outcome, score), metrics.roc_auc_score(outcome, score)
    assert (whole.roc_auc.value, whole.gini.value) == pytest.approx((auc, 2 * auc - 1))
    assert decisions.gini(outcome, score) == pytest.approx(2 * auc - 1)
    expected = stats.ks_2samp(score[outcome], score[~outcome]).statistic
    assert (decisions.ks(outcome, score), whole.ks.value) == pytest.approx((expected, expected))


def test_the_top_band_and_the_ks_table_equal_pandas():
    outcome, score, _ = scored(0, digits=12)
    frame = pd.DataFrame({"outcome": outcome, "score": score})
    top = frame.nlargest(300, "score").outcome
    assert decisions.capture(outcome, score) == pytest.approx(top.sum() / outcome.sum())
    assert decisions.lift(outcome, score) == pytest.approx(top.mean() / outcome.mean())
    by_decile = frame.groupby(pd.qcut(-score, 10), observed=True)
    table = pd.DataFrame(decisions.ks_table(outcome, score))
    assert table.churned.tolist() == by_decile.outcome.sum().tolist()
    assert table.lowest.tolist() == by_decile.score.min().tolist()
    assert decisions.capture(outcome, np.zeros(3000), top=0.3) == pytest.approx(0.3)


def test_weighted_coverage_takes_the_nearest_points_of_the_roc_curve():
    outcome, score, _ = scored(3, 20_000, digits=3)
    fpr, recall, _ = metrics.roc_curve(outcome, score, drop_intermediate=False)
    near = [recall[np.abs(fpr - rate).argmin()] for rate in (0.001, 0.005, 0.01)]
    assert decisions.weighted_coverage(outcome, score) == pytest.approx(
        np.dot(near, [0.4, 0.3, 0.3])
    )


def test_intervals_cover_the_true_auc_even_where_customers_repeat():
    truth, covered = stats.norm.cdf(1 / np.sqrt(2)), []
    for seed in range(100):
        random = np.random.default_rng(seed)
        outcome = random.random(800) < 0.3
        score = random.normal(outcome)
        found = decisions.judge_ranking(
            outcome.repeat(4), score.repeat(4), customers=np.arange(3200) // 4
        )
        covered.append(found.roc_auc.low < truth < found.roc_auc.high)
    assert 0.88 <= np.mean(covered) <= 0.99


def test_censored_cases_give_the_figures_of_the_uncensored_truth():
    random = np.random.default_rng(0)
    score = random.normal(size=60_000)
    stay, seen = np.ceil(random.exponential(20 * np.exp(-score))), random.integers(1, 25, 60_000)
    for known in (None, seen):
        outcome, weight = decisions.within_horizon(np.minimum(stay, seen), stay <= seen, 12, known)
        assert np.average(outcome, weights=weight) == pytest.approx((stay <= 12).mean(), abs=0.007)
        truth = metrics.roc_auc_score(stay <= 12, score)
        assert decisions.roc_auc(outcome, score, weight) == pytest.approx(truth, abs=0.006)


def test_telcos_tenure_has_the_known_information_value(real_data):
    telco = pd.read_csv(real_data / "telco.csv")
    found = decisions.information_value(telco.tenure, telco.Churn == "Yes")
    assert found.iv == pytest.approx(0.86, abs=0.015)
    assert found.ks == pytest.approx(35.6, abs=0.15)


def test_information_value_is_the_same_for_a_rare_flag_and_its_opposite():
    flag, outcome = (
        np.arange(1000) >= 15,
        np.arange(1000) % 10 < np.where(np.arange(1000) < 15, 9, 1),
    )
    found = [decisions.information_value(values, outcome).iv for values in (flag * 1, 1 - flag)]
    assert found[0] == pytest.approx(found[1])
    assert found[0] > 0.3


def test_information_value_follows_its_formula_and_bins_the_missing():
    outcome = [1] * 30 + [0] * 10 + [1] * 10 + [0] * 50
    expected = (0.75 - 1 / 6) * np.log(0.75 * 6) + (0.25 - 5 / 6) * np.log(0.25 * 6 / 5)
    for first, second in (("a", "b"), (1, 2), (None, 2.5)):
        found = decisions.information_value([first] * 40 + [second] * 60, outcome)
        assert (found.iv, found.ks) == pytest.approx((expected, 100 * (0.75 - 1 / 6)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decisions.roc_auc([1, 1], [0.2, 0.3]), "at least one 0 and one 1"),
        (lambda: decisions.roc_auc([0, 1], [0.2, np.nan]), "score has 1 missing"),
        (lambda: decisions.roc_auc([0, 2], [0.2, 0.3]), "0 or 1"),
        (lambda: decisions.brier_score([0, 1], [0.2, 3]), "from 0 to 1"),
        (lambda: decisions.threshold_at_fpr([0, 1], [0.2, 0.3], cap=5), "at least 0 and at most 1"),
        (lambda: decisions.within_horizon([3, 9], [1, 0], 12), "at most 9"),
        (lambda: decisions.cost_threshold(0, 0), "above 0"),
        (lambda: decisions.cost_threshold(-1, 5), "at least 0"),
        (lambda: decisions.cost_threshold(value=10, cost=10, save_rate=0.5), "at most 5"),
        (lambda: decisions.correct_prior(0.5, sampled=1, target=0.1), "below 1"),
    ],
)
def test_bad_input_is_told_the_valid_range(call, message):
    with pytest.raises(ChurncastError, match=message):
        call()


def test_the_layers_need_no_tensorflow(python):
    code = (
        "import sys, churncast.decisions; assert not {'tensorflow', 'apache_beam'} & {*sys.modules}"
    )
    assert python("-c", code).returncode == 0
