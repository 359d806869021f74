"""Which features are kept, given what the screen finds in a sample."""

import numpy as np

from churncore.arrays import Floats
from churncore.draws import draws
from churncore.observations import Observations
from churncore.schema import ID, Schema
from churncore.transactions.snapshots import DISTINCT, LATEST, MEAN, PURCHASE_DAYS, RECENCY, SPEND
from preprocessor.first_pass import Job
from preprocessor.leaks import Finding, Screen

_VARIED = 2  # distinct values in a lookback, on average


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
    for name, finding in findings.items():
        if finding and finding.certain and not listed:
            left_out[name] = finding.reason
        elif finding:
            warnings.append(f"{name!r} is used, but check it: {finding.reason}.")
    kept = [feature for feature in schema.features if feature.name not in left_out]
    return schema.model_copy(update={"features": kept}), left_out, warnings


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
