"""Who is held out of a campaign. Nothing but a new `decision.campaign` releases them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore import storage
from churncore.arrays import Bools, Floats
from churncore.config import Decision
from churncore.drafts import write_whole
from churncore.draws import draws
from churncore.manifest import as_json, read_stored
from churncore.schema import Stored
from churncore.tables.parts import whole_table
from churncore.tables.sources import open_source
from churncore.values.ids import id_text
from churncore.values.text import as_text

ACTION, CONTACT, HOLDOUT = "action", "contact", "holdout"
LISTS = "lists"
_FILE, _FORMAT = "holdouts.json", 1


class Holdout(Stored):
    """One campaign's holdout."""

    seed: int = 0
    """Of the draw. It is 0 unless release 0.2 began the campaign, with the config's seed."""
    held: list[str] = []
    """The ids that a list has held out. They stay so even if the share is lowered."""
    contacted: list[str] = []
    """The ids that release 0.2 contacted under another spelling, which drew another number."""

    def of(self, ids: pa.Array, decision: Decision) -> Bools:
        """Which of these customers are held out."""
        drawn = _draws(ids, decision.campaign, self.seed) < decision.holdout
        return (drawn & ~_among(ids, self.contacted)) | _among(ids, self.held)


class UnnamedList(Stored):
    """A list from release 0.2, which did not record its campaign or its seed."""

    file: str
    seeds: list[int]
    """Those that it may have been drawn with."""


class Holdouts(Stored):
    """The contents of `lists/holdouts.json`."""

    format_version: int = _FORMAT
    campaigns: dict[str, Holdout] = {}
    unnamed: UnnamedList | None = None

    @classmethod
    def within(cls, output: str) -> "Holdouts":
        """Those of an output folder."""
        path = storage.join(output, LISTS, _FILE)
        cure = "It records who is held out, so restore it from a backup."
        return read_stored(cls, path, _FORMAT, cure) if storage.is_file(path) else cls()

    def save(self, output: str) -> None:
        """Write them to an output folder."""
        write_whole(storage.join(output, LISTS, _FILE), as_json(self))

    def of_campaign(self, campaign: str, output: str) -> Holdout:
        """A campaign's holdout so far."""
        if campaign in self.campaigns:
            return self.campaigns[campaign]
        if self.unnamed is None:
            return Holdout()
        path = storage.join(output, LISTS, self.unnamed.file)
        return _recovered(path, campaign, self.unnamed.seeds) or Holdout()

    def extended(self, campaign: str, holdout: Holdout, held: pa.Array) -> "Holdouts":
        """These holdouts after a list that has held some ids out."""
        own = holdout.model_copy(update={"held": sorted({*holdout.held, *held.to_pylist()})})
        return self.model_copy(update={"campaigns": self.campaigns | {campaign: own}})


def _recovered(path: str, campaign: str, seeds: Iterable[int]) -> Holdout | None:
    """The holdout of a list from release 0.2, if this campaign and one of the seeds drew it."""
    parts = open_source(path)
    names = [parts[0].schema.names[0], ACTION]
    if not parts[0].find(ACTION) or not any(parts[0].read(names)):
        return None
    cells = whole_table(parts, names)
    written, held = as_text(cells[0]), np.asarray(pc.equal(cells[ACTION], HOLDOUT))
    written = pc.replace_substring_regex(written, r"^'([-+=@])", r"\1")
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
    return draws(pc.utf8_replace_slice(ids, 0, 0, f"holdout {campaign} "), seed)


def _among(ids: pa.Array, listed: list[str]) -> Bools:
    return np.asarray(pc.is_in(ids, pa.array(listed, pa.string())))
