"""The scoring functions that a SavedModel exposes to serving, besides its public signatures."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

# A call scores up to BLOCKS blocks of BLOCK_ROWS rows. With one fixed shape the network is compiled
# once, and a row's result cannot depend on how many rows come with it.
BLOCKS, BLOCK_ROWS = 32, 256


class ScoringFunctions(Protocol):
    """The scoring interface that the trainer builds and serving calls, in memory or loaded.

    In `numbers`, NaN is a missing value and infinity stands for the feature's average value. In
    `codes`, the code for an unseen value likewise stands for the average.
    """

    lookups: Sequence[Callable[[Any], Any]]
    """For each categorical feature, a function that maps texts to integer codes."""

    def log_survival(self, blocks: Any, numbers: Any, codes: Any) -> Any:
        """Compute the log of the ensemble's mean survival curve.

        Args:
            blocks: How many leading blocks to score. The rest are padding.
            numbers: Numeric features, shape (BLOCKS, BLOCK_ROWS, numeric features).
            codes: Category codes, shape (BLOCKS, BLOCK_ROWS, categorical features).

        Returns:
            Log survival at each interval's upper edge, shape (BLOCKS, intervals, BLOCK_ROWS).
        """

    def member_log_survival(self, blocks: Any, numbers: Any, codes: Any) -> Any:
        """Like `log_survival`, for each member: shape (BLOCKS, members, intervals, BLOCK_ROWS)."""
