"""A job's records and the model that was trained on them, for the steps that need both."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from churncore import storage
from churncore.draws import draws
from churncore.errors import ChurncastError
from churncore.manifest import Folders, Manifest, SplitName, Summary, cut_short, read_manifest
from churncore.observations import Observations, concatenate
from churncore.schema import ID

if TYPE_CHECKING:
    from serving.network import Network

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 100_000, 20_000, 4_000_000
_SALT = 2**32 - 2


@dataclass(frozen=True)
class Trained:
    """For a log, the model is the one that knows nothing of the test period."""

    records: str
    summary: Summary
    folder: str
    manifest: Manifest

    @classmethod
    def within(
        cls, output: str, summary: Summary, horizons: list[float] | None = None
    ) -> "Trained":
        """Those in an output folder, read out at these horizons if any are given."""
        folders = Folders.within(output)
        folder = folders.backtest if "refit" in summary.splits else folders.model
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
    def network(self) -> "Network":
        """The model."""
        from serving.network import load_network

        return load_network(self.folder, self.manifest)

    def batches(self, split: SplitName) -> Iterator[Observations]:
        """A whole split."""
        from serving.record_files import read_records

        missing = self.summary.splits[split].rows
        for some in read_records(self.summary.paths(self.records, split), self.manifest.table):
            missing -= len(some)
            yield like_everyone(some, self.manifest)
        if missing:
            raise cut_short(self.records, split)

    def sample(self, split: SplitName) -> Observations | None:
        """A split, or enough of it. An empty one gives None."""
        from serving.record_files import sample_records

        most = int(np.clip(_CELLS // max(len(self.summary.features), 1), _FEWEST_ROWS, _MOST_ROWS))
        pieces = sample_records(self.records, self.summary, split, most)
        return (like_everyone(concatenate(pieces), self.manifest) or None) if pieces else None


def like_everyone(some: Observations, manifest: Manifest) -> Observations:
    """Where a table was sampled by outcome, the commoner outcome thinned out to its true share."""
    if manifest.weights == (1, 1):
        return some
    return some.where(draws(some.batch[ID], _SALT) < np.take(manifest.weights, some.event))
