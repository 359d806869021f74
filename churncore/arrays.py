"""The NumPy arrays that pass between functions."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Number = Annotated[float, BeforeValidator(lambda value: np.nan if value is None else value)]
"""A result that is NaN where the data cannot give it, and null in JSON."""


def ratio(top: Any, bottom: Any) -> Floats:
    """A quotient that is NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(np.asarray(bottom) > 0, bottom, np.nan))


def ranks(values: Floats) -> Floats:
    """Ranks, with ties sharing their mean. SciPy's would add half a second to start-up."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[inverse], float)
