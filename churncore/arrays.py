"""Type aliases for NumPy arrays, and two small array helpers."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Number = Annotated[float, BeforeValidator(lambda value: np.nan if value is None else value)]
"""A float field of a result. It is NaN where it cannot be computed, and null in JSON."""


def ratio(top: Any, bottom: Any) -> Floats:
    """Divide `top` by `bottom` element by element, giving NaN where `bottom` is not positive."""
    return np.asarray(top / np.where(np.asarray(bottom) > 0, bottom, np.nan))


def ranks(values: Floats) -> Floats:
    """Rank the values from 1 upwards, giving tied values their mean rank.

    This matches `scipy.stats.rankdata`, whose import would add half a second to start-up.
    """
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[inverse], float)
