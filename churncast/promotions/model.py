"""A saved model of who responds to an offer."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from churncast.frames import as_part, like
from churncast.promotions.features import observed
from churncore import storage
from churncore.arrays import Floats
from churncore.config_file import validated
from churncore.manifest import MODEL_FORMAT, Manifest, read_stored, result_folder
from churncore.observations import Observations
from churncore.request import Request
from churncore.schema import ID, Stored
from churncore.tables.parts import Part

MODEL, INDEX = "promotion_model", "promotion.json"


class Response(Stored):
    """`promotion.json`: all that is needed besides the network."""

    format_version: int = MODEL_FORMAT
    kind: str
    arm: str
    manifest: Manifest
    value: float
    horizon: float | None
    """Where the outcome is staying: for how long."""
    costly: bool
    """Whether the offer has a cost. With none, the network's cost of 1 only scales the effect."""
    scores: list[float]
    returns: list[float]
    """At each of `scores`: the extra outcome for each unit of cost, as held-out rows showed it."""
    network: str | None = None
    """The SavedModel's checksum."""


@dataclass(frozen=True)
class Forecast:
    """What an offer is expected to do for each customer."""

    score: Floats
    effect: Floats
    cost: Floats
    gain: Floats


@dataclass(frozen=True)
class PromotionModel:
    """A network that ranks customers, and what its ranks are worth."""

    response: Response
    network: Any

    def predict(self, frame: Any, **options: Any) -> Any:
        """`effect`, `cost`, `expected_gain` and `treat` for each row of a table in memory."""
        return like(
            frame, self.table([as_part(frame)], validated(Request, options, "predict")), True
        )

    def table(self, parts: list[Part], request: Request) -> pa.Table:
        """The same for a table's parts. A row that cannot be read is empty, and says why."""
        rows, reasons = observed(parts, self.response.manifest, request)
        found, unread = self.forecast(rows), np.asarray(reasons.is_valid())
        name = self.response.manifest.table.columns.id
        columns = {name if name and parts[0].find(name) else ID: rows.batch[ID]}
        columns |= {
            key: pa.array(values, mask=unread) for key, values in forecast_columns(found).items()
        }
        return pa.table(columns | {"treat": (found.gain > 0) & ~unread, "note": reasons})

    def save(self, folder: str) -> None:
        """Write the folder that `load` and `churncast predict` take."""
        from trainer.export import save_module

        def described(checksum: str) -> Response:
            return self.response.model_copy(update={"network": checksum})

        save_module(
            self.network, {"serving_default": self.network.from_features}, folder, INDEX, described
        )

    def forecast(self, rows: Observations) -> Forecast:
        """From features."""
        from serving.effects import score_and_cost

        response = self.response
        score, cost = score_and_cost(self.network, rows, response.manifest)
        effect = np.interp(score, response.scores, response.returns) * cost
        cost = cost * response.costly
        return Forecast(score, effect, cost, response.value * effect - cost)


def forecast_columns(found: Forecast) -> dict[str, Floats]:
    """A forecast as a file shows it."""
    columns = {
        "score": found.score,
        "effect": found.effect,
        "cost": found.cost,
        "expected_gain": found.gain,
    }
    return {name: values.astype(np.float32) for name, values in columns.items()}


def is_promotion_model(path: str) -> bool:
    """Whether a path is such a model's own folder."""
    return not path.startswith("bq://") and storage.is_file(storage.join(path, INDEX))


def load(path: str | os.PathLike[str]) -> PromotionModel:
    """The model in a `promotion_model` folder, or in the output folder around it."""
    folder = result_folder(os.fspath(path), MODEL, INDEX)
    cure = "Give the `promotion_model` folder that `churncast promotions` wrote."
    response = read_stored(Response, storage.join(folder, INDEX), MODEL_FORMAT, cure)

    from serving.network import load_saved

    return PromotionModel(response, load_saved(folder, response.network))
