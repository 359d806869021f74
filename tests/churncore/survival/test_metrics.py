import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index
from sksurv.metrics import brier_score, concordance_index_censored, integrated_brier_score
from sksurv.util import Surv

from churncore.errors import ChurncastError
from churncore.survival.kaplan_meier import kaplan_meier
from churncore.survival.metrics import (
    brier_scores,
    concordance,
    integrated,
    negative_log_likelihoods,
)


@pytest.fixture(params=[(0, 8), (1, 30), (2, 100_000)], ids=["many ties", "some", "none"])
def sample(request):
    seed, levels = request.param
    random = np.random.default_rng(seed)
    duration = random.integers(0, levels, 400).astype(float)
    risk = np.round(levels * (random.normal(size=400) - 2 * duration / levels) / 4)
    return duration, random.random(400) < 0.6, risk


def test_concordance_agrees_with_lifelines_and_scikit_survival(sample):
    duration, event, risk = sample
    ours = concordance(duration, event, risk)
    assert ours == pytest.approx(concordance_index(duration, -risk, event), abs=1e-12)
    assert ours == pytest.approx(concordance_index_censored(event, duration, risk)[0], abs=1e-12)


def test_concordance_with_late_entry_counts_only_those_at_risk(sample):
    duration, event, risk = sample
    entry = np.floor(duration * np.random.default_rng(0).random(400))
    first, other = duration[:, None], duration[None]
    outlasts = (other > first) | ((other == first) & ~event)
    pairs = event[:, None] & outlasts & ((entry < first) | (entry == 0))
    right = (risk[:, None] > risk) + 0.5 * (risk[:, None] == risk)
    assert concordance(duration, event, risk, entry) == pytest.approx(right[pairs].mean())


def test_concordance_without_a_comparable_pair_is_nan():
    assert np.isnan(concordance([1, 2], [0, 0], [1, 2]))


def test_brier_scores_agree_with_scikit_survival(sample):
    duration, event, _ = sample
    times = np.unique(np.quantile(duration, [0.1, 0.3, 0.5, 0.7], method="lower"))
    survival = np.random.default_rng(0).random((400, len(times)))
    outcome = Surv.from_arrays(event, duration)
    ours = brier_scores(duration, event, survival, times)
    assert ours == pytest.approx(brier_score(outcome, outcome, survival, times)[1])
    expected = integrated_brier_score(outcome, outcome, survival, times)
    assert integrated(ours, times) == pytest.approx(expected)


def test_a_known_censoring_time_scores_only_those_whose_horizon_has_passed():
    scores = brier_scores(
        duration=[3, 20, 2, 5],
        event=[1, 0, 1, 0],
        survival=[[0.2, 0], [0.9, 0], [1, 0], [0, 0]],
        times=[10, 99],
        censor_time=[30, 20, 4, 5],
    )
    assert scores[0] == pytest.approx((0.2**2 + 0.1**2) / 2)
    assert np.isnan(scores[1])


def test_brier_score_with_late_entry_recovers_the_uncensored_score():
    random = np.random.default_rng(0)
    entry = random.uniform(0, 8, 100_000)
    stay = entry + random.exponential(10, len(entry))
    seen = entry + random.uniform(0, 20, len(entry))
    truth = np.exp(-(10 - entry) / 10)
    score = brier_scores(np.minimum(stay, seen), stay <= seen, truth[:, None], [10], entry)
    assert score[0] == pytest.approx(np.mean(truth * (1 - truth)), abs=0.003)


def test_likelihood_is_the_chance_of_what_happened():
    logs = np.log([[0.9, 0.72, 0.36]] * 2)
    labels = np.array([[1, 0, 0, 0, 1, 0], [1, 1, 0.5, 0, 0, 0]])
    expected = -np.log([0.9 - 0.72, 0.72 * 0.5**0.5])
    assert negative_log_likelihoods(labels, logs) == pytest.approx(expected)


def test_kaplan_meier_agrees_with_lifelines(sample):
    duration, event, _ = sample
    times = np.quantile(duration, [0, 0.2, 0.5, 0.9])
    expected = KaplanMeierFitter().fit(duration, event).survival_function_at_times(times)
    assert kaplan_meier(duration, event)(times) == pytest.approx(expected.to_numpy())


def test_kaplan_meier_with_late_entry_gives_the_values_for_channings_women(real_data):
    women = pd.read_csv(real_data / "channing.csv").query("sex == 'Female' and exit > entry")
    curve = kaplan_meier(women.exit.values, women.cens.values == 1, women.entry.values)
    assert curve([900, 1000, 1100]) == pytest.approx([0.823275, 0.577334, 0.203285], abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 0], [1]), "risk has the shape"),
        (([1, 2], [1, 2], [1, 2]), "event must be 0 or 1"),
        (([1, 2], ["Yes", "No"], [1, 2]), "event must be numbers"),
        (([1, 2], [1, 0], [1, np.nan]), "risk has 1 missing"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(ChurncastError, match=message):
        concordance(*arguments)
