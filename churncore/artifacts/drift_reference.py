"""The drift reference: how features and risk scores were distributed when a model was trained.

`churncast monitor` compares new customers with it.
"""

from churncore.arrays import Number
from churncore.outcomes.schema import Stored


class Histogram(Stored):
    """Counts of a numeric or categorical variable, by bin.

    Attributes:
        edges: For a number, the edges between bins.
        values: For a category, the values that have a bin of their own.
        counts: The count in each bin. A last, extra bin holds missing numbers, or all other values
            of a category.
    """

    edges: list[float] = []
    values: list[str] = []
    counts: list[int]


class DriftReference(Stored):
    """Histograms of the customers who were active at training time.

    It stores only counts, so that a model folder holds no individual customer's data.
    """

    horizon: float
    """The horizon of the churn risk in `scores`, `actions` and `roc_auc`."""
    features: dict[str, Histogram]
    """The histogram of each feature, by feature key."""
    scores: Histogram
    """The histogram of churn risk, binned at its deciles."""
    actions: Histogram
    """The histogram of churn risk with one edge: the risk from which a customer is contacted."""
    roc_auc: tuple[Number, Number]
    """The ROC AUC on the validation split, and its standard error."""
