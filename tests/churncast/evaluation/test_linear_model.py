"""The linear baseline agrees with scikit-learn's."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, RobustScaler

from churncast.evaluation.linear_model import LinearEncoding, logistic_coefficients


def test_the_encoding_is_that_of_scikit_learn():
    random = np.random.default_rng(0)
    numbers = random.standard_cauchy((400, 4)).astype(np.float32)
    numbers[::7, 1], numbers[:, 2] = np.nan, 5
    numbers[300:305, 2] = 5.5  # This number is constant among the fitted rows only.
    codes = random.integers(0, [2, 5], (400, 2))
    codes[399] = 9

    scaler = RobustScaler(quantile_range=(2.5, 97.5), unit_variance=True).fit(numbers[:300])
    imputer = SimpleImputer(strategy="constant", add_indicator=True).fit(numbers[:300])
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(codes[:300])
    expected = np.hstack(
        [imputer.transform(scaler.transform(numbers).clip(-3, 3)), one_hot.transform(codes)]
    )

    encoding = LinearEncoding.of(numbers[:300], codes[:300])
    assert encoding.width == expected.shape[1]
    np.testing.assert_allclose(encoding.encoded(numbers, codes), expected, atol=1e-4)


@pytest.mark.parametrize(("numbers", "categories", "width"), [(0, 0, 0), (0, 1, 1), (1, 0, 2)])
def test_features_may_be_absent_or_always_missing(numbers, categories, width):
    matrices = np.full((5, numbers), np.nan, np.float32), np.zeros((5, categories), np.int8)
    encoded = LinearEncoding.of(*matrices).encoded(*matrices)
    assert encoded.shape == (5, width)
    assert np.isfinite(encoded).all()


def test_the_coefficients_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    inputs, weight = random.normal(size=(300, 5)).astype(np.float32), random.uniform(0.2, 3, 300)
    outcome = inputs @ [1, -1, 0.5, 0, 0] + random.logistic(size=300) > 1
    peer = LogisticRegression(C=1 / 30, tol=1e-8).fit(inputs.astype(float), outcome, weight)
    ours = logistic_coefficients(inputs, outcome, weight, l2=30)
    np.testing.assert_allclose(ours, peer.coef_[0], atol=0.01)
