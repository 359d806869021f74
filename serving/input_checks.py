"""Checks for input that is unlike the training data: empty, out-of-range or unseen values."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Ints
from churncore.artifacts.manifest import Manifest
from churncore.survival.predictor import EncodedFeatures

# A warning needs a share of the rows that is this far above the share in training.
_SHIFT = 0.3
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class InputChecks:
    """Counts of suspicious values in some rows. Add two to combine their batches.

    Each array has one count per numeric feature, or per categorical feature, in the model's order.
    """

    rows: int
    empty_numbers: Ints
    outlying_numbers: Ints
    empty_categories: Ints
    unseen_categories: Ints

    def __add__(self, other: InputChecks) -> InputChecks:
        return InputChecks(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def check_inputs(inputs: EncodedFeatures, manifest: Manifest) -> InputChecks:
    """Count the values that are missing, outside the usual range, or unknown to the model."""
    schema, statistics = manifest.table, manifest.statistics
    quantiles = [statistics.numbers[key].quantiles for key in schema.keys("number")]
    low, high = np.array([(q[1], q[-2]) for q in quantiles], np.float32).reshape(-1, 2).T
    vocabularies = [statistics.categories[key] for key in schema.keys("category")]
    blank = [operator.indexOf(values, "") if "" in values else -1 for values in vocabularies]

    def count(mask: np.ndarray) -> Ints:
        if not np.count_nonzero(mask):
            return np.zeros(mask.shape[1], int)
        # Quicker than a sum. A matrix product would wake BLAS's threads, which then spin.
        return np.asarray(np.einsum("rc->c", mask, dtype=np.int32), int)

    return InputChecks(
        len(inputs.numbers),
        count(np.isnan(inputs.numbers)),
        count((inputs.numbers < low) | (inputs.numbers > high)),
        count(inputs.codes == blank),
        count(inputs.codes == [len(values) for values in vocabularies]),
    )


def describe(checks: InputChecks, manifest: Manifest) -> Iterator[str]:
    """Yield a warning for each feature that is unusually often empty or out of range, or unseen."""
    rows, statistics = checks.rows, manifest.statistics
    if rows < _FEWEST_ROWS and not checks.unseen_categories.any():
        return
    names = {feature.key: feature.name for feature in manifest.table.features}

    def shifted(count: int, usual: float) -> bool:
        return rows >= _FEWEST_ROWS and count / rows > usual + _SHIFT

    def if_emptied(key: str, count: int, usual: float) -> Iterator[str]:
        if shifted(count, usual):
            yield (
                f"{names[key]!r} is empty in {count:,} of {rows:,} rows; {usual:.0%} is usual. "
                "Their risks may be off, so check the export."
            )

    for index, key in enumerate(manifest.table.keys("number")):
        number = statistics.numbers[key]
        yield from if_emptied(key, checks.empty_numbers[index], number.missing)
        outlying = checks.outlying_numbers[index]
        grows = manifest.table.feature_source.drifts_by_itself(key)
        if shifted(outlying, 2 / len(number.quantiles)) and not grows:
            low, high = number.quantiles[1], number.quantiles[-2]
            yield (
                f"{names[key]!r} is outside its usual range, {low:g} to {high:g}, in "
                f"{outlying:,} of {rows:,} rows. Is it on another scale?"
            )
    for index, key in enumerate(manifest.table.keys("category")):
        counts = statistics.categories[key]
        usual = counts.get("", 0) / max(sum(counts.values()), 1)
        yield from if_emptied(key, checks.empty_categories[index], usual)
        if unseen := checks.unseen_categories[index]:
            yield (
                f"{names[key]!r} has a value that was rare or unseen in training in {unseen:,} of "
                f"{rows:,} rows. They are scored as the average value."
            )
