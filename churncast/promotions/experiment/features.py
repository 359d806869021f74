"""An experiment's pre-treatment features, and the check that they are balanced between the arms."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from churncast.monitoring.drift import shift_between
from churncast.monitoring.reference import bins_for, counted
from churncast.promotions.experiment.table import Experiment
from churncore.arrays import Bools, Number, ratio
from churncore.artifacts.feature_statistics import FittedFeatures
from churncore.config import DecimalMark
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Feature, Stored
from preprocessor.features.without_outcome import fit_features
from serving.inputs.feature_rows import read_feature_rows

_FALSE_ALARMS = 0.01


class Balance(Stored):
    """The balance test of one column, for the arm that differs most surely from the control arm."""

    difference: Number
    """The standardised mean difference; for a category, that of the value that differs most."""
    p_value: float
    balanced: bool


@dataclass(frozen=True)
class Features:
    """An experiment's features.

    Attributes:
        fitted: The features to target by, with their statistics.
        rows: The parsed feature values of every row.
        left_out: The reason why each unused column was left out.
        balance: Each column's balance test.
    """

    fitted: FittedFeatures
    rows: Observations
    left_out: dict[str, str]
    balance: dict[str, Balance]


def read_features(
    experiment: Experiment, training: Bools, listed: bool, decimal: DecimalMark | None
) -> Features:
    """Choose and parse an experiment's features, and test their balance between the arms.

    Args:
        experiment: The whole experiment.
        training: A mask of the rows on which the features are chosen.
        listed: Whether the config lists the features. If not, columns that differ between the arms
            or give the outcome away are left out.
        decimal: The decimal mark of numbers, or None to detect it.
    """
    part, outcome = experiment.features, experiment.outcome
    middle = np.median(outcome[training])
    responded = outcome > middle if (outcome[training] > middle).any() else outcome >= middle
    training_rows = replace(part, table=part.table.filter(training))
    choice = fit_features(training_rows, responded[training], listed, decimal)
    fitted, left_out = choice.features, choice.left_out
    rows = Observations(pa.record_batch({ID: experiment.ids}))
    if fitted.features:
        rows = read_feature_rows([part], fitted, None, decimal)[0]
    balance = _balance(experiment, rows, fitted)
    if not listed:
        training_balance = _balance(experiment.where(training), rows.where(training), fitted)
        reason = "it differs between the arms, so the offer may have changed it"
        left_out |= {
            f.name: reason for f in fitted.features if not training_balance[f.name].balanced
        }
    kept = [feature for feature in fitted.features if feature.name not in left_out]
    return Features(fitted.model_copy(update={"features": kept}), rows, left_out, balance)


def _balance(
    experiment: Experiment, rows: Observations, fitted: FittedFeatures
) -> dict[str, Balance]:
    """Test each feature, and the period, at a 1% chance of any false alarm (Bonferroni)."""
    # A customer's later rows would repeat their features, and make chance look like a pattern.
    first = np.zeros(len(rows), bool)
    first[np.unique(experiment.customers, return_index=True)[1]] = True
    numbers = range(len(experiment.arms))
    by_arm = (rows.where(first & (experiment.arm == arm)) for arm in numbers)
    arms = [arm_rows for arm_rows in by_arm if arm_rows]

    def tested(feature: Feature) -> list[tuple[float, float]]:
        bins = bins_for(feature, rows, fitted.statistics)
        counts = [np.array(counted(bins, arm_rows, feature.key).counts) for arm_rows in arms]
        if feature.kind == "number":
            values = [
                np.ma.masked_invalid(arm_rows.column(feature.key)).astype(float)
                for arm_rows in arms
            ]
            moments = [
                np.ma.array([[column.mean()], [column.var()]]).filled(np.nan) for column in values
            ]
        else:
            shares = [count / count.sum() for count in counts]
            moments = [np.array([share, share * (1 - share)]) for share in shares]
        return [
            (_standardised(moments[0], moment), shift_between(counts[0], arm_histogram).p_value)
            for moment, arm_histogram in zip(moments[1:], counts[1:], strict=True)
        ]

    results = {feature.name: tested(feature) or [(np.nan, 1.0)] for feature in fitted.features}
    if experiment.period is not None:
        size = experiment.period.max() + 1
        by_period = [
            np.bincount(experiment.period[experiment.arm == arm], minlength=size) for arm in numbers
        ]
        results["(period)"] = [
            (np.nan, shift_between(by_period[0], arm_counts).p_value)
            for arm_counts in by_period[1:]
        ]
    level = _FALSE_ALARMS / max(sum(map(len, results.values())), 1)
    worst = {name: min(tests, key=lambda test: test[1]) for name, tests in results.items()}
    return {
        name: Balance(difference=difference, p_value=p_value, balanced=p_value >= level)
        for name, (difference, p_value) in worst.items()
    }


def _standardised(control: np.ndarray, treated: np.ndarray) -> float:
    """The largest standardised mean difference, from each arm's rows of means and variances."""
    gaps = np.nan_to_num(ratio(treated[0] - control[0], np.sqrt((treated[1] + control[1]) / 2)))
    return float(gaps[np.abs(gaps).argmax()])
