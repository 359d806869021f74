"""The record of who is held out of each campaign, as its control group.

A held-out customer stays held out of later lists until `decision.campaign` changes.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats
from churncore.artifacts.action_list import ACTION, HOLDOUT, LISTS
from churncore.artifacts.json_files import as_json, read_stored
from churncore.config import Decision
from churncore.io import storage
from churncore.io.atomic import write_atomically
from churncore.io.tables.parts import whole_table
from churncore.io.tables.reading import open_source
from churncore.io.tables.writing import without_formula_escapes
from churncore.outcomes.schema import Stored
from churncore.parsing.ids import id_text, loose_id_text
from churncore.splits.id_hashing import hash_ids

_FILE, _FORMAT = "holdouts.json", 1


class Holdout(Stored):
    """The control group of one campaign."""

    seed: int = 0
    """The seed of the draw: 0, or the config's seed if release 0.2 began the campaign."""
    held: list[str] = []
    """The ids that any list has held out. They stay held out even if the share is lowered."""
    contacted: list[str] = []
    """Ids that release 0.2 contacted under a spelling that hashed differently. Never drawn."""

    def of(self, ids: pa.Array, decision: Decision) -> Bools:
        """Whether each id is held out, either by the hash draw or by an earlier list."""
        drawn = _draws(ids, decision.campaign, self.seed) < decision.holdout
        # An export that has lost its leading zeros must not release anyone.
        held = pc.is_in(loose_id_text(ids), loose_id_text(pa.array(self.held, pa.string())))
        return np.asarray((drawn & ~_among(ids, self.contacted)) | np.asarray(held))


class UnnamedList(Stored):
    """A list from release 0.2, which did not record its campaign or its seed."""

    file: str | None
    """The name of its copy in `lists/`, or None if only its `decision.json` was left."""
    seeds: list[int]
    """The seeds that its holdout may have been drawn with."""


class Holdouts(Stored):
    """The contents of `lists/holdouts.json`."""

    format_version: int = _FORMAT
    campaigns: dict[str, Holdout] = {}
    unnamed: UnnamedList | None = None

    @classmethod
    def within(cls, output: str) -> Holdouts:
        """Read an output folder's holdouts. The result is empty if none are recorded."""
        path = storage.join(output, LISTS, _FILE)
        hint = "It records who is held out, so restore it from a backup."
        return read_stored(cls, path, _FORMAT, hint) if storage.is_file(path) else cls()

    def save(self, output: str) -> None:
        """Write `lists/holdouts.json` in an output folder."""
        write_atomically(storage.join(output, LISTS, _FILE), as_json(self))

    def of_campaign(self, campaign: str, output: str) -> Holdout:
        """A campaign's holdout so far: recorded, recovered from a release 0.2 list, or empty."""
        if campaign in self.campaigns:
            return self.campaigns[campaign]
        if self.unnamed is None:
            return Holdout()
        if self.unnamed.file is None:
            return Holdout() if self.campaigns else Holdout(seed=self.unnamed.seeds[0])
        path = storage.join(output, LISTS, self.unnamed.file)
        return _recovered(path, campaign, self.unnamed.seeds) or Holdout()

    def extended(self, campaign: str, holdout: Holdout, held: pa.Array) -> Holdouts:
        """A copy of this record in which the ids in `held` are added to a campaign's holdout."""
        updated = holdout.model_copy(update={"held": sorted({*holdout.held, *held.to_pylist()})})
        return self.model_copy(update={"campaigns": self.campaigns | {campaign: updated}})


def _recovered(path: str, campaign: str, seeds: Iterable[int]) -> Holdout | None:
    """The holdout of a list from release 0.2, if this campaign and one of the seeds drew it."""
    parts = open_source(path)
    names = [parts[0].schema.names[0], ACTION]
    if not parts[0].find(ACTION) or not any(parts[0].read(names)):
        return None
    cells = whole_table(parts, names)
    written, held = without_formula_escapes(cells[0]), np.asarray(pc.equal(cells[ACTION], HOLDOUT))
    ids = id_text(written)
    for seed in seeds:
        drawn = _draws(written, campaign, seed)
        if held.any() and drawn[held].max() < drawn[~held].min(initial=1):
            respelt = np.asarray(pc.not_equal(ids, written))
            return Holdout(
                seed=seed,
                held=ids.filter(held).to_pylist(),
                contacted=ids.filter(respelt & ~held).to_pylist(),
            )
    return None


def _draws(ids: pa.Array, campaign: str, seed: int) -> Floats:
    # The prefix keeps the holdout from following the split.
    return hash_ids(pc.utf8_replace_slice(ids, 0, 0, f"holdout {campaign} "), seed)


def _among(ids: pa.Array, listed: list[str]) -> Bools:
    return np.asarray(pc.is_in(ids, pa.array(listed, pa.string())))
