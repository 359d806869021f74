"""The interface that turns an input to be scored into rows of a model's features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from typing import ClassVar

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools
from churncore.artifacts.summary import Summary
from churncore.config.request import Request
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Input, Source
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Feature, Schema


class FeatureSource(ABC):
    """Turns an input into rows of a model's features. Get one from `Schema.feature_source`."""

    row_for_row: bool
    """Whether each input row gives exactly one row of features."""
    are_columns: bool = False
    """Whether the features are simply columns of the input, which need no outcome and no date."""
    rows_repeat_customers: ClassVar[bool]
    """Whether a customer gives many training rows, whose histories and outcomes overlap."""

    def __init__(self, trained: Schema) -> None:
        self.trained = trained

    @abstractmethod
    def open(
        self,
        flow: Flow,
        source: Source,
        request: Request,
        folder: str | None = None,
        moments: Sequence[int | date] = (0,),
        labelled: bool = False,
    ) -> Input:
        """Detect an input's formats and as-of date, and return its rows of features.

        Args:
            flow: Runs the steps, in this process or on Beam.
            source: The input's tables.
            request: The formats and the as-of date that the user has set.
            folder: The staging folder for intermediate files, or None to keep them in memory.
            moments: When to take a log's snapshots, each as a date or as a number of days before
                the as-of date. A table's features do not change, so it ignores this.
            labelled: Whether the rows will be read with their outcomes, to judge a model.
        """

    @abstractmethod
    def reopen(self, flow: Flow, source: Source, summary: Summary, folder: str | None) -> Input:
        """Open the training input again, like `open` but without profiling it.

        Its formats and as-of date are already known from preprocessing, which wrote `summary`.
        """

    @property
    def input_schema(self) -> Schema:
        """The schema of a raw input row, including the columns from `data.customers`."""
        return self.trained

    @property
    def own_columns(self) -> list[Feature]:
        """The input's own columns that the model learns from, directly or through features."""
        return self.trained.without_snapshots().features

    @property
    def share_of_rows(self) -> float:
        """The share of the possible training rows that is taken, where all would be too many."""
        return 1

    def like_training_rows(self, rows: Observations) -> Bools:
        """Return a mask of the rows whose features should resemble those seen in training."""
        return np.ones(len(rows), bool)

    @property
    def attributes(self) -> list[Feature]:
        """The features that are joined to a log by customer, and not derived from its rows."""
        return []

    def drifts_by_itself(self, key: str) -> bool:
        """Whether a feature's values move as time passes, even if the customers stay the same."""
        return False

    def latest(self, sample: Observations) -> Observations:
        """Return the rows of a training sample that show customers as of the latest date."""
        return sample

    def row_keys(self, rows: Observations, positions: pa.Array) -> pa.Array:
        """Return a key for each row of features, by which two models' rows can be matched.

        Args:
            rows: The rows of features.
            positions: Each row's position in the input, which is the key for a table.
        """
        return positions
