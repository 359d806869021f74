"""What a model's customers were like when it was trained. `monitor` compares new ones with it."""

from churncore.arrays import Number
from churncore.schema import Stored


class Histogram(Stored):
    """Counts of a number between `edges` and then missing, or of `values` and then all others."""

    edges: list[float] = []
    values: list[str] = []
    counts: list[int]


class Baseline(Stored):
    """Counts alone, of the active customers, so that a model folder holds nobody's row."""

    horizon: float
    features: dict[str, Histogram]
    """By key."""
    scores: Histogram
    actions: Histogram
    """Its one edge is the risk from which a customer is contacted."""
    roc_auc: tuple[Number, Number]
    """On the validation split, with its standard error."""
