"""Causes of leaving: their names, and their codes in observations."""

import re

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.parsing.text import MISSING_WORDS, as_category
from churncore.splits.id_hashing import hash_ids

OTHER = "other"
"""The cause that the rare ones are pooled in."""


def cause_name(text: str) -> str:
    """Return a cause as a lower-case identifier, or an empty string if the text gives none."""
    text = text.strip().casefold()
    return "" if text in MISSING_WORDS else re.sub(r"[\W_]+", "_", text).strip("_")


def cause_hashes(cells: pa.Array) -> Floats:
    """Return a float32 hash of each cell's cause, or NaN. Spells are joined on numbers alone."""
    coded = as_category(cells)
    names = pa.array(map(cause_name, coded.dictionary.to_pylist()), pa.string())
    hashes = np.where(np.asarray(names) == "", np.nan, hash_ids(names, 0)).astype(np.float32)
    return np.asarray(hashes[coded.indices.to_numpy()])


def cause_codes(hashes: Floats, causes: list[str]) -> Floats:
    """Turn `cause_hashes` into indices of `causes`. An unlisted cause is `other`, or else NaN."""
    unlisted = causes.index(OTHER) if OTHER in causes else np.nan
    codes = np.where(np.isnan(hashes), np.nan, unlisted).astype(np.float32)
    for code, known in enumerate(cause_hashes(pa.array(causes))):
        codes[hashes == known] = code
    return codes
