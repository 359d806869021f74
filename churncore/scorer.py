"""The functions that a SavedModel offers to serving, besides its public signatures."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

# A call scores up to BLOCKS blocks of BLOCK_ROWS rows. With one fixed shape the network is compiled
# once, and a row's result cannot depend on how many rows come with it.
BLOCKS, BLOCK_ROWS = 32, 256


class Scorer(Protocol):
    """The trainer builds this, and serving calls it, whether it is in memory or was loaded.

    Among the numbers, NaN is a missing value and infinity stands for the average one. So does a
    category's code for an unseen value.
    """

    lookups: Sequence[Callable[[Any], Any]]
    """For each category: from texts to codes."""

    def log_survival(self, blocks: Any, numbers: Any, codes: Any) -> Any:
        """The log of the members' mean curve for the first `blocks`: (BLOCKS, n, BLOCK_ROWS)."""

    def member_log_survival(self, blocks: Any, numbers: Any, codes: Any) -> Any:
        """The same for each member: (BLOCKS, members, n, BLOCK_ROWS)."""
