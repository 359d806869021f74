"""The model as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from churncast.frames import as_part
from churncast.model import fit
from churncore.arrays import Bools, Floats
from churncore.config import Model, Training
from churncore.errors import ChurncastError
from churncore.metrics import concordance
from churncore.values.flags import parse_left, refuse_inverted_event

_DURATION, _EVENT = "y: duration", "y: event"


class SurvivalEstimator(BaseEstimator):
    """churncast for `cross_val_score`, `GridSearchCV` and pipelines.

    `X` is a table or a matrix of features. `y` has durations and events: a table with the columns
    `duration` and `event`, a matrix of those two columns, or scikit-survival's structured array.
    The parameters are the config's, and one that is None follows the data's size. The fitted
    `churncast.Model` is `model_`.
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
        """Train on every row. Columns that give the outcome away are left out, as always."""
        table, (duration, event) = _features(X), _outcome(y)
        if len(table) != len(duration):
            raise ChurncastError(f"X has {len(table):,} rows and y has {len(duration):,}.")
        self.n_features_in_ = table.num_columns
        self.model_ = fit(
            table.append_column(_DURATION, [duration]).append_column(_EVENT, [event]),
            duration=_DURATION,
            event=_EVENT,
            model={key: getattr(self, key) for key in Model.model_fields},
            training={key: getattr(self, key) for key in Training.model_fields},
            intervals=self.intervals,
            seed=self.random_state,
        )
        return self

    def predict(self, X: Any) -> Floats:
        """A risk score, higher for those who leave sooner."""
        table = self._like_training(X)
        return self.model_.risk(table)

    def predict_survival_function(self, X: Any, times: ArrayLike) -> Floats:
        """S(time), with a row for each row and a column for each time."""
        table = self._like_training(X)
        return self.model_.survival(table, times)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance."""
        return concordance(*_outcome(y), self.predict(X))

    def _like_training(self, X: Any) -> pa.Table:
        check_is_fitted(self)
        table = _features(X)
        if not hasattr(X, "columns") and table.num_columns != self.n_features_in_:
            raise ChurncastError(f"X has {table.num_columns} columns, not {self.n_features_in_}.")
        return table


def _features(X: Any) -> pa.Table:
    if hasattr(X, "columns"):
        return as_part(X.reset_index(drop=True) if hasattr(X, "reset_index") else X).table
    matrix = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    if matrix.ndim != 2:
        raise ChurncastError(f"X has the shape {matrix.shape}. It needs rows and columns.")
    return pa.table(
        {f"x{i}": pa.array(column, from_pandas=True) for i, column in enumerate(matrix.T)}
    )


def _outcome(y: Any) -> tuple[Floats, Bools]:
    if isinstance(y, np.ndarray) and y.dtype.names:
        y = pa.table({name: y[name] for name in y.dtype.names})
    columns = dict(zip((table := _features(y)).column_names, table.columns, strict=True))
    if {"duration", "event"} <= columns.keys():
        columns = {name: columns[name] for name in ("duration", "event")}
    flags = [
        parse_left(column.combine_chunks(), True, [], []).values for column in columns.values()
    ]
    valid = [not np.isnan(values).any() for values in flags]
    if len(columns) != 2 or not any(valid):
        raise ChurncastError("y needs two columns: the durations, and events that are 0 or 1.")
    # Durations come first, unless only the first column can be the events.
    event = 1 if valid[1] else 0
    refuse_inverted_event(list(columns)[event], "Give a column `event` that is 1 for leavers.")
    return np.asarray(list(columns.values())[1 - event], float), flags[event] == 1
