"""The interface for assigning rows to the training, validation and test splits."""

from abc import ABC, abstractmethod

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.config import Split
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Schema
from churncore.parsing.rejected_rows import RejectedRows

TRAIN, VALIDATION, TEST = range(3)


class SplitPolicy(ABC):
    """Divides observations between the splits. Get a table's policy from `Schema.split_policy`."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @abstractmethod
    def divide(
        self, observations: Observations, id_hashes: Floats, split: Split, rejected: RejectedRows
    ) -> dict[str, Observations]:
        """Assign a batch's usable observations to the splits.

        Args:
            observations: One observation for each row of the batch.
            id_hashes: Each row's id hash in [0, 1), which is the same for all of a customer's rows.
            split: The config's `split` section.
            rejected: The rows that cannot be used. Rows outside their split's period may be added.

        Returns:
            The observations under `train`, `validation` and `test`. A policy that tests on later
            snapshots also gives `refit`, with every usable row and its whole outcome. The final
            model is then trained again on that split.
        """


def split_of(id_hashes: Floats, split: Split) -> Ints:
    """Map each id hash to `TRAIN`, `VALIDATION` or `TEST`.

    The test split takes the highest hashes, so it does not depend on the validation share.
    """
    is_held_out = id_hashes >= 1 - split.test - split.validation
    is_test = id_hashes >= 1 - split.test
    return is_held_out.astype(np.int8) + is_test
