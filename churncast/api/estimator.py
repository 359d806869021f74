"""`SurvivalEstimator`: the churn model behind scikit-learn's estimator interface."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from churncast.api.fitting import fit
from churncore.arrays import Bools, Floats
from churncore.config import ModelSettings, Training
from churncore.errors import ChurncastError
from churncore.io.frames import as_part
from churncore.parsing.flags import parse_left, refuse_inverted_event
from churncore.survival.metrics import concordance

_DURATION, _EVENT = "y: duration", "y: event"


class SurvivalEstimator(BaseEstimator):
    """A survival model for scikit-learn's `cross_val_score`, `GridSearchCV` and pipelines.

    The parameters are config keys, which docs/config.md describes. One that is left as None is
    chosen from the size of the training data.

    Args:
        kind: `flexible`, or `proportional` for one risk score on a free baseline hazard.
        members: How many networks are averaged in the ensemble.
        hidden: The widths of the hidden layers. `[]` gives an additive model.
        waves: The share of the first layer's units that are periodic. The others are ReLUs.
        dropout: The share of hidden units that are dropped in training.
        l2: The weight of half the squared weights, against the likelihood summed over the rows.
        ramps: The number of pieces in the piecewise-linear encoding of each numeric feature.
        epochs: The most passes over the training rows.
        batch_size: The number of rows in each gradient step.
        learning_rate: Adam's step size.
        early_stopping: Whether to keep the weights that did best on held-out customers, and to stop
            when they stop improving.
        intervals: The model's time grid: about how many intervals, or a list of their upper edges.
        random_state: The seed that fixes the training.

    Returns:
        An unfitted estimator. Call `fit` to train it.

    Attributes:
        model_ (churncast.Model): The trained model, after `fit`.
        n_features_in_ (int): The number of columns that `X` had in `fit`.

    Examples:
        >>> import churncast, pandas as pd
        >>> customers = pd.read_csv("configs/data/durations.csv")
        >>> X, y = customers[["plan", "seats", "age"]], customers[["tenure", "churned"]]
        >>> estimator = churncast.SurvivalEstimator(members=1, epochs=2).fit(X, y)
        >>> estimator.predict(X[:5]).shape
        (5,)
    """

    def __init__(
        self,
        *,
        kind: str = "flexible",
        members: int | None = None,
        hidden: list[int] | None = None,
        waves: float | None = None,
        dropout: float | None = None,
        l2: float | None = None,
        ramps: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        early_stopping: bool = True,
        intervals: int | list[float] = 24,
        random_state: int = 0,
    ) -> None:
        self.kind, self.members, self.hidden = kind, members, hidden
        self.waves, self.dropout, self.l2, self.ramps = waves, dropout, l2, ramps
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.early_stopping, self.intervals = early_stopping, intervals
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train on every row. As in `churncast.fit`, columns that leak the outcome are left out.

        Args:
            X: The features: a table, or a matrix of shape (customers, features).
            y: The durations and events: a table with the columns `duration` and `event`, any table
                or matrix of just those two columns, or scikit-survival's structured array. An event
                is 1 for a customer who has left.

        Returns:
            This estimator, with the trained model in `model_`.

        Raises:
            ChurncastError: `X` and `y` differ in length, or either cannot be used.

        Examples:
            >>> import churncast, pandas as pd
            >>> customers = pd.read_csv("configs/data/durations.csv")
            >>> X, y = customers[["plan", "seats", "age"]], customers[["tenure", "churned"]]
            >>> churncast.SurvivalEstimator(members=1, epochs=2).fit(X, y).n_features_in_
            3
        """
        table, (duration, event) = _features(X), _outcome(y)
        if len(table) != len(duration):
            raise ChurncastError(f"X has {len(table):,} rows and y has {len(duration):,}.")
        self.n_features_in_ = table.num_columns
        self.model_ = fit(
            table.append_column(_DURATION, [duration]).append_column(_EVENT, [event]),
            duration=_DURATION,
            event=_EVENT,
            model={key: getattr(self, key) for key in ModelSettings.model_fields},
            training={key: getattr(self, key) for key in Training.model_fields},
            intervals=self.intervals,
            seed=self.random_state,
        )
        return self

    def predict(self, X: Any) -> Floats:
        """Compute a risk score for each customer, which is higher for those who leave sooner.

        Args:
            X: The features, with the columns that `fit` was given.

        Returns:
            The scores of `Model.risk`, shape (customers,). They are not probabilities.

        Examples:
            >>> import churncast, pandas as pd
            >>> customers = pd.read_csv("configs/data/durations.csv")
            >>> X, y = customers[["plan", "seats", "age"]], customers[["tenure", "churned"]]
            >>> churncast.SurvivalEstimator(members=1, epochs=2).fit(X, y).predict(X).shape
            (1500,)
        """
        table = self._like_training(X)
        return self.model_.risk(table)

    def predict_survival_function(self, X: Any, times: ArrayLike) -> Floats:
        """Compute S(t), each customer's probability of staying longer than each of `times`.

        Args:
            X: The features, with the columns that `fit` was given.
            times: Times since the start, each 0 or more, in the unit of the durations.

        Returns:
            Probabilities, shape (customers, times).

        Examples:
            >>> import churncast, pandas as pd
            >>> customers = pd.read_csv("configs/data/durations.csv")
            >>> X, y = customers[["plan", "seats", "age"]], customers[["tenure", "churned"]]
            >>> estimator = churncast.SurvivalEstimator(members=1, epochs=2).fit(X, y)
            >>> estimator.predict_survival_function(X[:5], [30, 365]).shape
            (5, 2)
        """
        table = self._like_training(X)
        return self.model_.survival(table, times)

    def score(self, X: Any, y: Any) -> float:
        """Compute Harrell's concordance index of the risk scores.

        Args:
            X: The features, with the columns that `fit` was given.
            y: The durations and events, in any form that `fit` takes.

        Returns:
            The share of comparable pairs that are ranked correctly: 0.5 is chance and 1 is perfect.

        Examples:
            >>> import churncast, pandas as pd
            >>> customers = pd.read_csv("configs/data/durations.csv")
            >>> X, y = customers[["plan", "seats", "age"]], customers[["tenure", "churned"]]
            >>> estimator = churncast.SurvivalEstimator(members=1, epochs=2).fit(X[:1000], y[:1000])
            >>> 0 < estimator.score(X[1000:], y[1000:]) < 1
            True
        """
        return concordance(*_outcome(y), self.predict(X))

    def _like_training(self, X: Any) -> pa.Table:
        """Convert `X` to a table, checking that a matrix has as many columns as in `fit`."""
        check_is_fitted(self)
        table = _features(X)
        if not hasattr(X, "columns") and table.num_columns != self.n_features_in_:
            raise ChurncastError(f"X has {table.num_columns} columns, not {self.n_features_in_}.")
        return table


def _features(X: Any) -> pa.Table:
    """Convert a table or a matrix to an Arrow table. A matrix's columns are named x0, x1, ..."""
    if hasattr(X, "columns"):
        return as_part(X.reset_index(drop=True) if hasattr(X, "reset_index") else X).table
    matrix = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    if matrix.ndim != 2:
        raise ChurncastError(f"X has the shape {matrix.shape}. It needs rows and columns.")
    return pa.table(
        {f"x{i}": pa.array(column, from_pandas=True) for i, column in enumerate(matrix.T)}
    )


def _outcome(y: Any) -> tuple[Floats, Bools]:
    """Split `y` into its durations and its event flags."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        y = pa.table({name: y[name] for name in y.dtype.names})
    table = _features(y)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if {"duration", "event"} <= columns.keys():
        columns = {name: columns[name] for name in ("duration", "event")}
    flags = [
        parse_left(column.combine_chunks(), True, [], []).values for column in columns.values()
    ]
    is_flag = [not np.isnan(values).any() for values in flags]
    if len(columns) != 2 or not any(is_flag):
        raise ChurncastError("y needs two columns: the durations, and events that are 0 or 1.")
    # Durations come first, unless only the first column can be the events.
    event = 1 if is_flag[1] else 0
    refuse_inverted_event(list(columns)[event], "Give a column `event` that is 1 for leavers.")
    return np.asarray(list(columns.values())[1 - event], float), flags[event] == 1
