"""Feature selection and statistics for a table with no survival outcome, such as an offer test."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools
from churncore.artifacts.feature_statistics import FittedFeatures, Statistics, number_statistics
from churncore.config import DecimalMark
from churncore.io.tables.parts import Part, Rows, whole_table
from churncore.outcomes.observations import Observations, read_features
from churncore.outcomes.schema import ID, FeatureSet, keyed_features
from churncore.parsing.cells import CellReader
from churncore.parsing.profile import decimal_marks, profile_rows
from churncore.parsing.rejected_rows import RejectedRows
from churncore.splits.id_hashing import hash_ids
from preprocessor.features.leakage import LeakageScreen
from preprocessor.features.statistics import count_values, vocabulary
from preprocessor.features.types import feature_kinds, in_model_order
from preprocessor.profiling.sample import Sample

_MOST_BAD_ROWS = 0.01


@dataclass(frozen=True)
class FeatureChoice:
    """The features chosen from a table, and the reason for each column that was left out."""

    features: FittedFeatures
    left_out: dict[str, str]


def fit_features(
    part: Part, outcome: Bools, listed: bool, decimal: DecimalMark | None
) -> FeatureChoice:
    """Make features of a table's columns, leaving out those that are useless or leak.

    Args:
        part: The training rows, with only the columns that may be features.
        outcome: A boolean for each row, which no feature should give away.
        listed: Whether the user chose these columns. If so, none is left out.
        decimal: The decimal mark, if the user has set one.

    Returns:
        The features with their statistics, and the reasons for the columns left out.
    """
    names = in_model_order(part.schema.names)
    if not names:
        no_statistics = Statistics(numbers={}, categories={})
        return FeatureChoice(FittedFeatures(features=[], statistics=no_statistics), {})
    rows = Rows(whole_table([part], names), part.file, np.arange(len(outcome)))
    id_hashes = hash_ids(pa.array(rows.positions).cast(pa.string()), seed=0)
    profile, sample = profile_rows(rows, None, names), Sample(((rows, id_hashes),)).trimmed()
    kinds, left_out = feature_kinds(profile, sample, names, part, (), listed)
    candidates = FeatureSet(features=keyed_features(kinds.items()))
    decimals = decimal_marks(profile, candidates.names("number"), part, decimal, {})

    cells = CellReader(RejectedRows(rows), decimals)
    columns = {ID: pa.array(rows.positions)} | read_features(cells, candidates.features)
    cells.rejected.count().check_bad_share(_MOST_BAD_ROWS, len(rows))
    observed = Observations(pa.record_batch(columns))
    screen = LeakageScreen(observed, outcome, id_hashes, clocks={})
    for feature in () if listed else candidates.features:
        if (problem := screen.judge(feature)) and problem.certain:
            leak = problem.gives_outcome_away
            left_out[feature.name] = "it gives the outcome away" if leak else problem.reason

    kept = FeatureSet(features=[f for f in candidates.features if f.name not in left_out])
    statistics = Statistics(
        numbers={key: number_statistics(observed.column(key)) for key in kept.keys("number")},
        categories={
            key: vocabulary(count_values(observed.batch[key])) for key in kept.keys("category")
        },
    )
    fitted = FittedFeatures(features=kept.features, decimals=decimals, statistics=statistics)
    return FeatureChoice(fitted, left_out)
