"""The description of a batch prediction job, which is sent to every worker."""

from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from churncore.artifacts.manifest import Manifest
from churncore.artifacts.summary import Summary
from churncore.config.request import Request
from churncore.feature_sources.inputs import Input
from churncore.io.tables.parts import Rows
from serving.batch.destinations import Destination
from serving.predictions import Scored


class Extract(Protocol):
    """A second table that is built from the same scores, so that nothing is scored twice.

    `churncast run` uses one to collect the customers that a contact plan chooses among.
    """

    def columns(self, table: Input) -> list[str]:
        """List the input columns that the extract needs besides the model's."""

    def of(self, rows: Rows, scored: Scored) -> pa.RecordBatch:
        """Build the extract's rows from one batch of input and its scores."""


@dataclass(frozen=True)
class PredictionJob:
    """Everything that a worker needs in order to score its part of the input."""

    model: str
    """The model folder."""
    manifest: Manifest
    """The model's manifest, with the horizons and threshold to predict at."""
    request: Request
    source: str
    """The table, log or TFRecords to score."""
    destination: Destination
    customers: str | None = None
    """The table of attributes, if the model was trained with one."""
    records: Summary | None = None
    """The summary of a preprocessing of this same source, whose formats are then reused."""
    totals: str | None = None
    """The JSON file to write the totals over the active customers to, if they are wanted."""
    extract: tuple[Extract, str] | None = None
    """An extract, and the folder in which workers leave its batches."""

    @property
    def folder(self) -> str:
        """The staging folder in which workers leave their batches of predictions."""
        return self.destination.draft.folder
