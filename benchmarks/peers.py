"""Other libraries' survival models, each set up as its own documentation suggests.

Each takes a training frame and gives a function from (frame, times) to survival probabilities.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sksurv.util import Surv

Predictor = Callable[[pd.DataFrame, np.ndarray], np.ndarray]


def encoder(train: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """Standardised numbers with missing flags, and one-hot categories."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", drop="if_binary", sparse_output=False)
    columns = ColumnTransformer(
        [
            ("numbers", numbers, make_column_selector(dtype_include="number")),
            ("categories", categories, make_column_selector(dtype_exclude="number")),
        ]
    ).fit(train.drop(columns=["duration", "event"]))
    return lambda frame: columns.transform(frame).astype("float32")


def _step_curves(model, encode) -> Predictor:
    def predict(frame, times):
        curves = model.predict_survival_function(encode(frame), return_array=True)
        return curves[:, np.searchsorted(model.unique_times_, times, side="right") - 1]

    return predict


def cox(train: pd.DataFrame, seed: int) -> Predictor:
    """scikit-survival's Cox model, with a light ridge since one-hot columns are collinear."""
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    encode = encoder(train)
    outcome = Surv.from_arrays(train["event"], train["duration"])
    return _step_curves(CoxPHSurvivalAnalysis(alpha=1.0).fit(encode(train), outcome), encode)


def forest(train: pd.DataFrame, seed: int) -> Predictor:
    """scikit-survival's random survival forest.

    Every node stores a curve over all distinct durations, which would take 20 GB on the largest
    set, so durations are rounded up to 400 quantiles.
    """
    from sksurv.ensemble import RandomSurvivalForest

    encode = encoder(train)
    grid = np.unique(np.quantile(train["duration"], np.linspace(0, 1, 401), method="higher"))
    duration = train["duration"].to_numpy()
    if len(np.unique(duration)) > len(grid):
        duration = grid[np.searchsorted(grid, duration)]
    leaf = max(10, len(train) // 300)
    model = RandomSurvivalForest(200, min_samples_leaf=leaf, n_jobs=-1, random_state=seed)
    return _step_curves(
        model.fit(encode(train), Surv.from_arrays(train["event"], duration)), encode
    )


def survival_boost(train: pd.DataFrame, seed: int) -> Predictor:
    """Hazardous's SurvivalBoost with its defaults."""
    from hazardous import SurvivalBoost

    encode = encoder(train)
    outcome = train[["event", "duration"]].astype({"event": int})
    model = SurvivalBoost(show_progressbar=False, random_state=seed).fit(encode(train), outcome)
    return lambda frame, times: model.predict_survival_function(encode(frame), times)


def logistic_hazard(train: pd.DataFrame, seed: int) -> Predictor:
    """Pycox's LogisticHazard: a 32-32 network, stopped early on a fifth of the rows."""
    import torch
    import torchtuples
    from pycox.models import LogisticHazard

    torch.manual_seed(seed)
    encode = encoder(train)
    grid = LogisticHazard.label_transform(24, scheme="quantiles")
    x = encode(train)
    y = grid.fit_transform(train["duration"].to_numpy(float), train["event"].to_numpy(int))
    held = np.random.default_rng(seed).random(len(x)) < 0.2
    network = torchtuples.practical.MLPVanilla(x.shape[1], [32, 32], grid.out_features, True, 0.1)
    model = LogisticHazard(network, torchtuples.optim.Adam(0.01), duration_index=grid.cuts)
    model.fit(
        x[~held],
        tuple(part[~held] for part in y),
        batch_size=256,
        epochs=200,
        callbacks=[torchtuples.callbacks.EarlyStopping()],
        val_data=(x[held], tuple(part[held] for part in y)),
        verbose=False,
    )

    def predict(frame, times):
        curves = model.predict_surv(encode(frame))
        return np.array([np.interp(times, grid.cuts, curve) for curve in curves])

    return predict


PEERS = {"Cox": cox, "Forest": forest, "SurvivalBoost": survival_boost, "pycox": logistic_hazard}
