"""What was known of the customers before the offer, and whether the arms were alike in it."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from churncast.baselines import bins_for, counted
from churncast.decisions.drift import shift_between
from churncast.promotions.experiment import STAND_IN, Experiment
from churncore.arrays import Bools, Number, ratio
from churncore.config import Columns, DecimalMark, Settings, Split
from churncore.flows import Flow
from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.request import Request
from churncore.schema import Feature, Stored
from churncore.tables.parts import Part
from preprocessor.steps import prepare
from serving.inputs import Source, read_input
from serving.observing import observe_table

_FALSE_ALARMS = 0.01
_GIVES_AWAY = "its values pick out"


class Balance(Stored):
    """A column's worst difference between an arm and the control arm."""

    difference: Number
    """In standard deviations; for a category, that of the value that differs most."""
    p_value: float
    balanced: bool


@dataclass(frozen=True)
class Features:
    """The features of every row, and the manifest that encodes them."""

    manifest: Manifest
    rows: Observations
    left_out: dict[str, str]
    balance: dict[str, Balance]


def read_features(
    experiment: Experiment, training: Bools, listed: bool, decimal: DecimalMark | None
) -> Features:
    """Choose the features on the training rows. Doubtful ones are kept only if listed."""
    part, outcome = experiment.features, experiment.outcome
    middle = np.median(outcome[training])
    responded = outcome > middle if (outcome[training] > middle).any() else outcome >= middle
    table = part.table.append_column(STAND_IN.event, [responded]).filter(training)
    columns = Columns(
        durations=STAND_IN, features=part.schema.names[:-1] if listed else None, decimal=decimal
    )
    settings = Settings(intervals=[1], split=Split(validation=0, test=0))
    summary = prepare(replace(part, schema=table.schema, table=table), columns, settings)[0]
    manifest = summary.manifest()
    left_out = {
        name: "it gives the outcome away" if reason.startswith(_GIVES_AWAY) else reason
        for name, reason in summary.left_out.items()
        if name not in STAND_IN.columns.values()
    }
    rows = observed([part], manifest, Request(decimal=decimal))[0]
    balance = _balance(experiment, rows, manifest)
    if not listed:
        seen = _balance(experiment.where(training), rows.where(training), manifest)
        reason = "it differs between the arms, so the offer may have changed it"
        left_out |= {f.name: reason for f in manifest.table.features if not seen[f.name].balanced}
    kept = [feature for feature in manifest.table.features if feature.name not in left_out]
    manifest = manifest.model_copy(
        update={"table": manifest.table.model_copy(update={"features": kept})}
    )
    return Features(manifest, rows, left_out, balance)


def observed(
    parts: list[Part], manifest: Manifest, request: Request
) -> tuple[Observations, pa.Array]:
    """A table's features, and why a row's cannot be read. Such a cell counts as missing."""
    return observe_table(read_input(Flow(), Source(parts), manifest.table, request), labelled=False)


def _balance(experiment: Experiment, rows: Observations, manifest: Manifest) -> dict[str, Balance]:
    # A customer's later rows would repeat their features, and make chance look like a pattern.
    first = np.zeros(len(rows), bool)
    first[np.unique(experiment.customers, return_index=True)[1]] = True
    numbers = range(len(experiment.arms))
    arms = [some for arm in numbers if (some := rows.where(first & (experiment.arm == arm)))]

    def tested(feature: Feature) -> list[tuple[float, float]]:
        bins = bins_for(feature, rows, manifest)
        counts = [np.array(counted(bins, some, feature.key).counts) for some in arms]
        if feature.kind == "number":
            values = [np.ma.masked_invalid(some.column(feature.key)).astype(float) for some in arms]
            moments = [np.ma.array([[one.mean()], [one.var()]]).filled(np.nan) for one in values]
        else:
            moments = [
                np.array([shares, shares * (1 - shares)])
                for shares in (c / c.sum() for c in counts)
            ]
        return [
            (_standardised(moments[0], m), shift_between(counts[0], c).p_value)
            for m, c in zip(moments[1:], counts[1:], strict=True)
        ]

    found = {
        feature.name: tested(feature) or [(np.nan, 1.0)] for feature in manifest.table.features
    }
    if experiment.period is not None:
        size = experiment.period.max() + 1
        by_period = [
            np.bincount(experiment.period[experiment.arm == arm], minlength=size) for arm in numbers
        ]
        found["(period)"] = [
            (np.nan, shift_between(by_period[0], own).p_value) for own in by_period[1:]
        ]
    level = _FALSE_ALARMS / max(sum(map(len, found.values())), 1)
    worst = {name: min(tests, key=lambda test: test[1]) for name, tests in found.items()}
    return {
        name: Balance(difference=d, p_value=p, balanced=p >= level)
        for name, (d, p) in worst.items()
    }


def _standardised(control: np.ndarray, treated: np.ndarray) -> float:
    gaps = np.nan_to_num(ratio(treated[0] - control[0], np.sqrt((treated[1] + control[1]) / 2)))
    return float(gaps[np.abs(gaps).argmax()])
