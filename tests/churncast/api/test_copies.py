"""Models and estimators can be pickled and copied, and a user's own modules are left alone."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_validate

import churncast
from tests.conftest import ROOT

FIT = """
import churncast
table = {"t": list(range(1, 201)), "left": [0, 1, 1, 0] * 50}
churncast.fit(table, duration="t", event="left", training={"epochs": 1}).predict(table)
"""


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_of_a_model_predicts_the_same(trained, duplicate):
    model, customers = churncast.load(trained / "out"), pd.read_csv(trained / "customers.csv")
    other = duplicate(model)
    pd.testing.assert_frame_equal(other.predict(customers), model.predict(customers))
    assert other.to_keras().count_params() == model.to_keras().count_params()


def test_fitted_estimators_come_back_from_other_processes():
    table = pd.read_csv(ROOT / "configs/data/durations.csv")
    features, outcome = table[["plan", "seats"]], table[["tenure", "churned"]]
    estimator = churncast.SurvivalEstimator(members=1, epochs=5)
    found = cross_validate(
        estimator, features, outcome, cv=2, n_jobs=2, return_estimator=True, return_indices=True
    )
    scores = [
        fitted.score(features.iloc[rows], outcome.iloc[rows])
        for fitted, rows in zip(found["estimator"], found["indices"]["test"], strict=True)
    ]
    np.testing.assert_allclose(scores, found["test_score"], atol=1e-3)


def test_a_users_modules_with_our_packages_names_never_run(python, tmp_path):
    for name in ("trainer", "serving", "preprocessor", "churncore"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    result = python("-c", FIT, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "ran").exists()


def test_one_that_the_user_has_imported_is_named(python, tmp_path):
    (tmp_path / "trainer.py").write_text("")
    result = python("-c", "import trainer, churncast", cwd=tmp_path)
    assert "trainer.py is in the way" in result.stderr.splitlines()[-1]
