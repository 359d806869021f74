"""Which features are kept, given what the screen finds in a sample."""

import numpy as np

from churncore.arrays import Bools, Floats
from churncore.draws import draws
from churncore.observations import Observations
from churncore.schema import ID, Feature, Schema
from churncore.transactions.snapshots import DISTINCT, LATEST, MEAN, PURCHASE_DAYS, RECENCY, SPEND
from preprocessor.codes import acts_as_a_code
from preprocessor.first_pass import Job
from preprocessor.leaks import Finding, Screen, enough_rows, groups_of
from preprocessor.rates import Exposure, halves_of
from preprocessor.recent_past import History, disagreeing_features

_VARIED = 2  # distinct values in a lookback, on average
_BINS = 8
_ROWS_OF_A_CUSTOMER = 1.5


def screened(
    sample: Observations, job: Job, schema: Schema
) -> tuple[Schema, dict[str, str], list[str]]:
    """The schema without useless and leaking features; the reasons; and warnings on the rest."""
    listed = job.columns.features is not None
    left_out: dict[str, str] = {}
    warnings = []
    if schema.log:
        findings, left_out = _of_snapshots(sample, job, schema)
    else:
        screen = Screen(sample, draws(sample.batch[ID], job.settings.seed))
        findings = {feature.name: screen.judge(feature) for feature in schema.features}
    doubtful = [
        f for f in schema.features if f.name in findings and not _is_certain(findings[f.name])
    ]
    findings |= _against_the_recent_past(sample, job, schema, doubtful)
    for name, finding in findings.items():
        if finding and _is_certain(finding) and not listed:
            left_out[name] = finding.reason
        elif finding:
            warnings.append(f"{name!r} is used, but check it: {finding.reason}.")
    kept = [feature for feature in schema.features if feature.name not in left_out]
    return schema.model_copy(update={"features": kept}), left_out, warnings


def find_codes(sample: Observations, job: Job, schema: Schema) -> list[str]:
    """The user's columns of numbers whose values act on churn as a category's would."""
    numbers = [feature for feature in schema.features if feature.kind == "number"]
    if schema.log:
        attributes = job.attributes.names if job.attributes else []
        numbers = [feature for feature in numbers if feature.name in attributes]
    if not numbers:
        return []
    sample, halves = _enough_of(sample, job)
    exposure = Exposure.by_tenure(sample)
    return [f.name for f in numbers if acts_as_a_code(sample.column(f.key), exposure, halves)]


def _is_certain(finding: Finding | None) -> bool:
    return finding is not None and finding.certain


def _enough_of(sample: Observations, job: Job) -> tuple[Observations, Bools]:
    """Enough of the sample to judge by, and which of its rows are in one half of the customers."""
    own = draws(sample.batch[ID], job.settings.seed)
    enough = enough_rows(sample, own)
    return sample.where(enough), halves_of(own[enough])


def _against_the_recent_past(
    sample: Observations, job: Job, schema: Schema, features: list[Feature]
) -> dict[str, Finding]:
    """The findings on those features that seem to have been recorded at the time of the export."""
    if not features:
        return {}
    sample, halves = _enough_of(sample, job)
    if schema.log:
        keys = {feature.name: feature.key for feature in schema.features}
        history = History.of_snapshots(sample, keys, schema.windows[0])
    elif len(sample) > _ROWS_OF_A_CUSTOMER * len(sample.batch[ID].unique()):
        return {}  # The rows are dated snapshots, so a row with no event is not today's customer.
    else:
        history = History.of_customers(sample)
    groups = {feature.name: groups_of(sample, feature, _BINS) for feature in features}
    return disagreeing_features(history, groups, halves)


def _of_snapshots(
    sample: Observations, job: Job, schema: Schema
) -> tuple[dict[str, Finding | None], dict[str, str]]:
    """The findings on what came from the user's columns, and which derived features are idle.

    What is derived from dates and amounts cannot see ahead, however much it tells.
    """
    assert schema.log is not None
    keys = {feature.name: feature.key for feature in schema.features}
    forms = (MEAN, LATEST)
    theirs = {form.format(feature.name) for feature in schema.log.features for form in forms}
    theirs |= set(job.attributes.names if job.attributes else ())
    idle = {
        LATEST.format(feature.name): "it is derived from a column that changes from line to line"
        for feature in schema.log.features
        if feature.kind == "category"
        and sample.column(keys[DISTINCT.format(feature.name)]).mean() > _VARIED
    }
    for name in keys.keys() - theirs - {RECENCY, SPEND, PURCHASE_DAYS}:
        values = sample.column(keys[name])
        if not np.ptp(np.nan_to_num(values, nan=-1)):
            idle[name] = "it is derived, and has one value"

    customer = sample.batch[ID].dictionary_encode().indices.to_numpy()

    def in_the_end(values: Floats) -> Floats:
        highest = np.full(customer.max() + 1, -np.inf)
        np.maximum.at(highest, customer, values)
        return np.asarray(highest[customer])

    hindsight = {
        "the number of purchases in the whole log": sample.column(keys[PURCHASE_DAYS]),
        "the date of the last purchase": -sample.censor_time - sample.column(keys[RECENCY]),
    }
    if "spend_ever" in keys:
        hindsight["the spend in the whole log"] = sample.column(keys["spend_ever"])
    whole = sample.censor_time >= schema.windows[0]
    whole |= not sample.event[whole].any()
    mature = sample.where(whole)
    clocks = {name: in_the_end(values)[whole] for name, values in hindsight.items()}
    verbs = "came back", "never came back"
    screen = Screen(mature, draws(mature.batch[ID], job.settings.seed), clocks, verbs)
    judged = (f for f in schema.features if f.name in theirs and f.name not in idle)
    return {feature.name: screen.judge(feature) for feature in judged}, dict(sorted(idle.items()))
