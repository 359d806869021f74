"""The promotion model: a saved uplift model that predicts each customer's response to an offer."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from churncore.arrays import Floats
from churncore.artifacts.feature_statistics import FittedFeatures
from churncore.artifacts.json_files import as_json, read_stored, result_folder
from churncore.artifacts.manifest import MODEL_FORMAT
from churncore.artifacts.model_folder import saved_checksum, write_folder
from churncore.config.loading import validated
from churncore.config.request import Request
from churncore.io import storage
from churncore.io.frames import as_part, to_frame_like
from churncore.io.tables.parts import Part
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Stored
from serving.inputs.feature_rows import read_feature_rows

MODEL, INDEX = "promotion_model", "promotion.json"


class PromotionManifest(Stored):
    """The contents of `promotion.json`: everything that prediction needs besides the network."""

    format_version: int = MODEL_FORMAT
    kind: str
    arm: str
    features: FittedFeatures
    id: str | None
    """The name of the customer id column."""
    value: float
    """What one unit of the outcome is worth."""
    horizon: float | None
    """If the outcome is retention, the time at which it was measured."""
    costly: bool
    """Whether the offer has a cost. With none, the network's cost of 1 only scales the effect."""
    scores: list[float]
    """The network's score at the middle of each decile of the training rows."""
    returns: list[float]
    """At each of `scores`, the extra outcome per unit of cost, as measured out of fold."""
    network: str | None = None
    """The SavedModel's checksum."""

    @model_validator(mode="before")
    @classmethod
    def _from_version_2(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Version 2 kept the features inside a churn model's manifest."""
        if (manifest := values.get("manifest")) is None:
            return values
        table = manifest["table"]
        features = {**table, "statistics": manifest["statistics"]}
        return {
            **values,
            "format_version": MODEL_FORMAT,
            "features": features,
            "id": table["columns"]["id"],
        }


@dataclass(frozen=True)
class UpliftForecast:
    """An offer's predicted results. Each array has the shape (customers,).

    Attributes:
        score: The ranking, higher for a better return on the cost.
        effect: The extra outcome that the offer causes.
        cost: The offer's expected cost.
        gain: The value of the effect minus the cost.
    """

    score: Floats
    effect: Floats
    cost: Floats
    gain: Floats


@dataclass(frozen=True)
class PromotionModel:
    """A network that ranks customers by uplift, with the mapping from its scores to effects."""

    response: PromotionManifest
    network: Any

    def predict(self, frame: Any, **options: Any) -> Any:
        """Predict the offer's effect, cost and gain for each row of a table in memory.

        Args:
            frame: A pandas or Polars data frame or an Arrow table, with the model's feature
                columns.
            **options: `decimal`, the decimal mark of numbers that are given as text. The churn
                model's other prediction options are accepted and have no effect.

        Returns:
            The same kind of table, row for row, with the id, `score`, `effect`, `cost`,
            `expected_gain`, `treat` (whether that gain is above 0) and `note`. A row that cannot be
            read has null predictions, and its `note` says why.

        Examples:
            With the model that the example of `load` fits:

            >>> import pandas as pd
            >>> model = load("runs/offer")  # doctest: +SKIP
            >>> customers = pd.DataFrame({"plan": ["basic", "premium"]})
            >>> model.predict(customers)["effect"].round().tolist()  # doctest: +SKIP
            [5.0, 5.0]
        """
        return to_frame_like(
            frame, self.table([as_part(frame)], validated(Request, options, "predict")), True
        )

    def table(self, parts: list[Part], request: Request) -> pa.Table:
        """`predict` for the parts of an opened table. The result is an Arrow table."""
        name = self.response.id
        rows, reasons = read_feature_rows(parts, self.response.features, name, request.decimal)
        forecast, unread = self.forecast(rows), np.asarray(reasons.is_valid())
        columns = {name if name and parts[0].find(name) else ID: rows.batch[ID]}
        columns |= {
            key: pa.array(values, mask=unread) for key, values in forecast_columns(forecast).items()
        }
        return pa.table(columns | {"treat": (forecast.gain > 0) & ~unread, "note": reasons})

    def save(self, folder: str) -> None:
        """Write the folder that `load` and `churncast predict` take."""
        from trainer.export import saved_files

        files = saved_files(self.network, {"serving_default": self.network.from_features})
        text = as_json(self.response.model_copy(update={"network": saved_checksum(files)}))
        write_folder(folder, files | {INDEX: text.encode()}, INDEX)

    def forecast(self, rows: Observations) -> UpliftForecast:
        """Predict the offer's results for rows whose features are already parsed."""
        from serving.models.uplift import score_and_cost

        response = self.response
        score, cost = score_and_cost(self.network, rows, response.features)
        effect = np.interp(score, response.scores, response.returns) * cost
        cost = cost * response.costly
        return UpliftForecast(score, effect, cost, response.value * effect - cost)


def forecast_columns(forecast: UpliftForecast) -> dict[str, Floats]:
    """A forecast as float32 columns, under the names that output files use."""
    columns = {
        "score": forecast.score,
        "effect": forecast.effect,
        "cost": forecast.cost,
        "expected_gain": forecast.gain,
    }
    return {name: values.astype(np.float32) for name, values in columns.items()}


def is_promotion_model(path: str) -> bool:
    """Whether a path is a promotion model's own folder, which holds `promotion.json`."""
    return not path.startswith("bq://") and storage.is_file(storage.join(path, INDEX))


def load(path: str | os.PathLike[str]) -> PromotionModel:
    """Load a promotion model that `churncast promotions` or `promotions.run` saved.

    Args:
        path: A `promotion_model` folder, or the output folder that contains it.

    Returns:
        The model, whose `predict` scores new customers.

    Raises:
        ChurncastError: The folder holds no promotion model.

    Examples:
        An offer raises spend by 5 on both plans:

        >>> import pandas as pd
        >>> from churncast import promotions
        >>> rows = pd.DataFrame({"plan": ["basic", "premium"] * 500})
        >>> rows["discount"] = [0, 0, 1, 1] * 250
        >>> rows["spend"] = 10 + rows.index % 3 + 5 * rows.discount
        >>> rows.to_csv("offer.csv", index=False)
        >>> settings = {"source": "offer.csv", "outcome": "spend", "discount": "discount"}
        >>> result = promotions.run({"promotions": settings, "output": "runs/offer"})
        >>> model = load("runs/offer")
        >>> customers = pd.DataFrame({"plan": ["basic", "premium"]})
        >>> model.predict(customers)["effect"].round().tolist()
        [5.0, 5.0]
    """
    folder = result_folder(os.fspath(path), MODEL, INDEX)
    hint = "Give the `promotion_model` folder that `churncast promotions` wrote."
    response = read_stored(PromotionManifest, storage.join(folder, INDEX), MODEL_FORMAT, hint)

    from serving.models.saved_model import load_saved

    return PromotionModel(response, load_saved(folder, response.network))
