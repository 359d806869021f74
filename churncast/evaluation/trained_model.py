"""A trained model together with its preprocessed records, for the steps that need both."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from churncore.artifacts.manifest import Folders, Manifest, read_manifest
from churncore.artifacts.summary import SplitName, Summary, damaged_records_error
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.outcomes.observations import Observations, concatenate
from churncore.outcomes.schema import ID
from churncore.splits.id_hashing import hash_ids
from churncore.survival.predictor import Predictor
from serving.inputs.record_files import read_records, sample_records
from serving.models.loading import load_predictor

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 100_000, 20_000, 4_000_000
_SALT = 2**32 - 2


@dataclass(frozen=True)
class TrainedModel:
    """A model that has not seen the test split, and the records that it was trained from.

    For a transaction log this is the backtest model, which knows nothing of the test period.
    """

    records: str
    """The folder of the preprocessed records."""
    summary: Summary
    folder: str
    """The folder of the model."""
    manifest: Manifest

    @classmethod
    def within(
        cls, output: str, summary: Summary, horizons: list[float] | None = None
    ) -> TrainedModel:
        """Find the model and the records in a job's output folder.

        Args:
            output: The job's output folder.
            summary: The summary of the records in it.
            horizons: Horizons to use in place of the model's own.

        Raises:
            ChurncastError: The model was trained on other records.
        """
        folders = Folders.within(output)
        folder = folders.backtest if summary.has_refit else folders.model
        manifest = read_manifest(folder)
        if manifest.trained_on != summary.fingerprint():
            raise ChurncastError(
                f"{folder} was trained on other records, whose training split may hold these test "
                "customers. Run `churncast train` again."
            )
        manifest = manifest.model_copy(
            update={"horizons": horizons or manifest.horizons, "table": summary.table}
        )
        return cls(storage.join(output, "data"), summary, folder, manifest)

    @cached_property
    def predictor(self) -> Predictor:
        """The model, loaded on first use."""
        return load_predictor(self.folder, self.manifest)

    def batches(self, split: SplitName) -> Iterator[Observations]:
        """Yield a whole split in batches, thinned by `undo_outcome_sampling`."""
        missing = self.summary.splits[split].rows
        for observations in read_records(
            self.summary.paths(self.records, split), self.manifest.table
        ):
            missing -= len(observations)
            yield undo_outcome_sampling(observations, self.manifest)
        if missing:
            raise damaged_records_error(self.records, split)

    def sample(self, split: SplitName, every_file: bool = False) -> Observations | None:
        """A sample of a split that fits in memory, with true outcome shares; None if empty."""
        most = int(np.clip(_CELLS // max(len(self.summary.features), 1), _FEWEST_ROWS, _MOST_ROWS))
        pieces = sample_records(self.records, self.summary, split, most, every_file)
        return (
            (undo_outcome_sampling(concatenate(pieces), self.manifest) or None) if pieces else None
        )


def undo_outcome_sampling(observations: Observations, manifest: Manifest) -> Observations:
    """Undo sampling by outcome: drop rows of the over-sampled outcome down to its true share.

    Observations from a table that was not sampled by outcome are returned unchanged.
    """
    if manifest.weights == (1, 1):
        return observations
    return observations.where(
        hash_ids(observations.batch[ID], _SALT) < np.take(manifest.weights, observations.event)
    )
