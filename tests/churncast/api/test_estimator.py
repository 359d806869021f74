import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from churncast import ChurncastError, SurvivalEstimator

random = np.random.default_rng(0)
X = pd.DataFrame({"a": random.normal(size=900), "b": random.normal(size=900)})
RISK = 1.5 * X.a * X.b
stay, seen = random.exponential(np.exp(-RISK)), random.exponential(2, 900)
Y = pd.DataFrame({"duration": np.minimum(stay, seen), "event": stay <= seen})
BEST = concordance_index_censored(Y.event, Y.duration, RISK)[0]


def test_cross_validation_of_a_pipeline_on_scikit_survivals_outcome():
    pipeline = make_pipeline(StandardScaler(), SurvivalEstimator(members=2))
    scores = cross_val_score(pipeline, X, Surv.from_arrays(Y.event, Y.duration), cv=2)
    assert scores.mean() == pytest.approx(BEST, abs=0.04)


def test_a_grid_search_finds_that_an_interaction_needs_a_hidden_layer():
    search = GridSearchCV(SurvivalEstimator(members=2), {"hidden": [[], [32]]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"hidden": [32]}
    assert search.best_estimator_.predict_survival_function(X, [1, 2]).shape == (900, 2)


def test_an_outcome_without_events_is_refused():
    with pytest.raises(ChurncastError, match="y needs two columns"):
        SurvivalEstimator().fit(X, X)
