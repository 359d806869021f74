"""Feature selection: runs the leakage checks on a sample, and drops the features that fail."""

from typing import Any

import numpy as np

from churncore.arrays import Bools, Floats
from churncore.events.snapshots import (
    DISTINCT,
    LATEST,
    MEAN,
    PURCHASE_DAYS,
    RECENCY,
    SPEND,
    SPEND_EVER,
    event_feature_names,
)
from churncore.execution.parallel import ordered_map
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Feature, Schema
from churncore.splits.id_hashing import hash_ids
from preprocessor.features.churn_rates import Exposure, halves_of
from preprocessor.features.leakage import FeatureProblem, LeakageScreen, enough_rows, groups_of
from preprocessor.features.numeric_codes import acts_as_a_code
from preprocessor.features.recent_past import RecentHistory, disagreeing_features
from preprocessor.features.routine import Routine
from preprocessor.profiling.scan import PreprocessingJob

_VARIED = 2  # distinct values in a lookback, on average
_BINS, _FINE_BINS = 8, 64
_FEW_CHANGES = 0.01  # of the rows that a later one replaces
_MANY_ROWS, _CHANGES_IN_A_SPELL = 0.2, 0.2


def screen_features(
    sample: Observations, job: PreprocessingJob, schema: Schema
) -> tuple[Schema, dict[str, str], list[str]]:
    """Remove the useless and the leaking features from a schema.

    A feature with an uncertain problem, or one that the user listed in `data.features`, is kept
    with a warning.

    Args:
        sample: A sample of the training split.
        job: The job, for its config and its customer attributes.
        schema: The schema with all candidate features.

    Returns:
        The schema with the features that are kept, the reason for each dropped feature by name, and
        the warnings.
    """
    listed = job.columns.features is not None
    left_out: dict[str, str] = {}
    warnings = []
    if schema.log:
        problems, left_out = _of_snapshots(sample, job, schema)
    else:
        problems = _of_rows(sample, job, schema)
    doubtful = [
        f for f in schema.features if f.name in problems and not _is_certain(problems[f.name])
    ]
    problems |= _against_the_recent_past(sample, job, schema, doubtful)
    for name, problem in problems.items():
        if problem and _is_certain(problem) and not listed:
            left_out[name] = problem.reason
        elif problem:
            warnings.append(problem.warning(name))
    kept = [feature for feature in schema.features if feature.name not in left_out]
    return schema.model_copy(update={"features": kept}), left_out, warnings


def find_codes(sample: Observations, job: PreprocessingJob, schema: Schema) -> list[str]:
    """Return the names of the user's numeric columns that affect churn as categories would."""
    numbers = [feature for feature in schema.features if feature.kind == "number"]
    if schema.log:
        attributes = job.attributes.names if job.attributes else []
        numbers = [feature for feature in numbers if feature.name in attributes]
    if not numbers:
        return []
    sample, halves = _enough_of(sample, job)
    exposure = Exposure.by_tenure(sample)
    return [f.name for f in numbers if acts_as_a_code(sample.column(f.key), exposure, halves)]


def _of_rows(
    sample: Observations, job: PreprocessingJob, schema: Schema
) -> dict[str, FeatureProblem | None]:
    """Screen a table's features, on the last row of each spell and on all episodes."""

    def screen(rows: Observations, **options: Any) -> LeakageScreen:
        id_hashes = hash_ids(rows.batch[ID], job.settings.seed)
        return LeakageScreen(rows, rows.event, id_hashes, **options)

    of_spells = screen(sample.where(sample.closes_spell))
    judged = zip(schema.features, ordered_map(of_spells.judge, schema.features), strict=True)
    problems = {feature.name: problem for feature, problem in judged}
    if changing := [feature for feature in schema.features if _changes(sample, feature)]:
        # A dated value may follow tenure honestly. It leaks if it tells how its own row ends.
        of_episodes = screen(sample, clocks={})
        problems |= {feature.name: of_episodes.judge(feature) for feature in changing}
    return problems


def _changes(sample: Observations, feature: Feature) -> bool:
    """Whether a feature takes several values within the spells of the sample."""
    if sample.closes_spell.all():
        return False
    return _further_states(sample, feature) > _FEW_CHANGES * int((~sample.closes_spell).sum())


def change_often(sample: Observations, schema: Schema) -> bool:
    """Whether some feature changes within so many spells that today's value may not last."""
    if sample.closes_spell.all():
        return False
    many = _CHANGES_IN_A_SPELL * sample.closes_spell.sum()
    return any(_further_states(sample, feature) > many for feature in schema.features)


def _further_states(sample: Observations, feature: Feature) -> int:
    """Count the values that a feature takes in each spell, besides the first."""
    customers = sample.batch[ID].dictionary_encode().indices.to_numpy()
    spells = np.unique(customers * 1e6 + np.nan_to_num(sample.censor_time), return_inverse=True)[1]
    groups = groups_of(sample, feature, _FINE_BINS)
    return len(np.unique(spells * (groups.max() + 1) + groups)) - int(spells.max() + 1)


def _is_certain(problem: FeatureProblem | None) -> bool:
    return problem is not None and problem.certain


def _enough_of(sample: Observations, job: PreprocessingJob) -> tuple[Observations, Bools]:
    """Return a subsample large enough to screen on, and a mask of half of its customers."""
    id_hashes = hash_ids(sample.batch[ID], job.settings.seed)
    enough = enough_rows(sample.event, id_hashes)
    return sample.where(enough), halves_of(id_hashes[enough])


def _against_the_recent_past(
    sample: Observations, job: PreprocessingJob, schema: Schema, features: list[Feature]
) -> dict[str, FeatureProblem]:
    """Return the problems of the features that seem to have been recorded at export time."""
    if not features:
        return {}
    sample, halves = _enough_of(sample, job)
    if schema.log:
        keys = {feature.name: feature.key for feature in schema.features}
        history = RecentHistory.of_snapshots(sample, keys, schema.windows[0])
    elif (sample.until < sample.duration).mean() > _MANY_ROWS:
        return {}  # The rows are dated snapshots, so their features are not from the export's day.
    else:
        history = RecentHistory.of_customers(sample)
    groups = {feature.name: groups_of(sample, feature, _BINS) for feature in features}
    dated = [feature.name for feature in features if _changes(sample, feature)]
    return disagreeing_features(history, groups, halves, dated)


def _of_snapshots(
    sample: Observations, job: PreprocessingJob, schema: Schema
) -> tuple[dict[str, FeatureProblem | None], dict[str, str]]:
    """Screen the features of a log's snapshots.

    Only features from the user's own columns are checked for leakage. Those derived from dates and
    amounts cannot see ahead, however predictive they are.

    Returns:
        The problem, or None, of each feature that was checked, and the reason for each derived
        feature that is useless. Both are by name.
    """
    assert schema.log is not None
    keys = {feature.name: feature.key for feature in schema.features}
    forms = (MEAN, LATEST)
    user_features = {form.format(feature.name) for feature in schema.log.features for form in forms}
    user_features |= set(job.attributes.names if job.attributes else ())
    useless = {
        LATEST.format(feature.name): Routine(
            "it is derived from a column that changes from line to line"
        )
        for feature in schema.log.features
        if feature.kind == "category"
        and sample.column(keys[DISTINCT.format(feature.name)]).mean() > _VARIED
    }
    for name in keys.keys() - user_features - {RECENCY, SPEND, PURCHASE_DAYS}:
        values = sample.column(keys[name])
        if not np.ptp(np.nan_to_num(values, nan=-1)):
            useless[name] = Routine("it is derived, and has one value")

    customer = sample.batch[ID].dictionary_encode().indices.to_numpy()

    def customer_maximum(values: Floats) -> Floats:
        highest = np.full(customer.max() + 1, -np.inf)
        np.maximum.at(highest, customer, values)
        return np.asarray(highest[customer])

    hindsight = {
        "the number of purchases in the whole log": sample.column(keys[PURCHASE_DAYS]),
        "the date of the last purchase": -sample.censor_time - sample.column(keys[RECENCY]),
    }
    if SPEND_EVER in keys:
        hindsight["the spend in the whole log"] = sample.column(keys[SPEND_EVER])
    has_whole_window = sample.censor_time >= schema.windows[0]
    has_whole_window |= not sample.event[has_whole_window].any()
    mature = sample.where(has_whole_window)
    clocks = {
        name: customer_maximum(values)[has_whole_window] for name, values in hindsight.items()
    }
    verbs = "came back", "never came back"
    screen = LeakageScreen(
        mature, mature.event, hash_ids(mature.batch[ID], job.settings.seed), clocks, verbs
    )
    judged = (f for f in schema.features if f.name in user_features and f.name not in useless)
    problems = {feature.name: screen.judge(feature) for feature in judged}
    # What customers did may honestly follow how much they bought, so only a plain leak counts.
    of_events = set(event_feature_names(schema.log)) - useless.keys()
    for feature in (f for f in schema.features if f.name in of_events):
        if (problem := screen.judge(feature)) and problem.gives_outcome_away:
            problems[feature.name] = problem
    return problems, dict(sorted(useless.items()))
