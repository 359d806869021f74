"""Seeded hashing of ids, so that a customer gets the same random number in every batch and run."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats, Ints

_BYTES_HASHED = 256


def hash_ids(ids: pa.Array, seed: int) -> Floats:
    """Hash each id to a uniform number in [0, 1) that depends only on the id and the seed.

    Args:
        ids: The ids as text, with no nulls. Only the last 256 bytes of each are hashed.
        seed: Selects one of many independent hash functions.

    Returns:
        The id hashes, shape (ids,).
    """
    # Each id, padded with zeros, is a row of 64-bit words. A word of zeros adds nothing to the sum,
    # so the hash does not depend on the longest id in the batch.
    cut = pc.binary_slice(ids.cast(pa.binary()), -_BYTES_HASHED).view(pa.string())
    words = -(-(pc.max(pc.binary_length(cut)).as_py() or 1) // 8)
    padded = pc.ascii_rpad(cut, 8 * words, "\0").buffers()[2]
    matrix = np.frombuffer(padded, "<u8", len(ids) * words).reshape(len(ids), words)
    keys = _mix_bits(np.arange(1, words + 2, dtype=np.uint64) + np.uint64(seed << 32)) | np.uint64(
        1
    )
    state = np.full(len(ids), keys[0])
    for column, key in zip(matrix.T, keys[1:], strict=True):
        state += _mix_bits(column * key)
    return (_mix_bits(state) >> np.uint64(11)) / 2.0**53


def _mix_bits(state: Ints) -> Ints:
    """Apply SplitMix64's finaliser, which maps 0 to 0 and scrambles every other value."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))
