"""Integrated Brier skill on a random split, scored by scikit-survival."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from sksurv.metrics import integrated_brier_score
from sksurv.nonparametric import SurvivalFunctionEstimator
from sksurv.util import Surv

from benchmarks.peers import Predictor


def skill(
    fit: Callable[[pd.DataFrame, int], Predictor], frame: pd.DataFrame, seed: int
) -> tuple[float, float]:
    """1 - IBS / (Kaplan-Meier's IBS) on a random 30% of the rows, and the seconds spent fitting."""
    shuffled = frame.sample(frac=1, random_state=seed)
    cut = round(0.3 * len(frame))
    test, train = shuffled[:cut], shuffled[cut:]
    times = np.linspace(*np.quantile(frame["duration"][frame["event"]], [0.05, 0.85]), 20)
    times = times[(times >= test["duration"].min()) & (times < test["duration"].max())]
    everyone, trained, tested = (
        Surv.from_arrays(part["event"], part["duration"]) for part in (frame, train, test)
    )

    started = time.perf_counter()
    predict = fit(train, seed)
    seconds = time.perf_counter() - started

    curves = predict(test.drop(columns=["duration", "event"]), times)
    plain = np.tile(SurvivalFunctionEstimator().fit(trained).predict_proba(times), (len(test), 1))
    model_score, plain_score = (
        integrated_brier_score(everyone, tested, estimate, times) for estimate in (curves, plain)
    )
    return 1 - model_score / plain_score, seconds
