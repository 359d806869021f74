"""What `mlflow.pyfunc.load_model` calls. Stored MLflow models name this module, so it must stay."""

from dataclasses import dataclass
from typing import Any

from churncast.api.model import Model, load


@dataclass(frozen=True)
class _Scorer:
    model: Model

    def predict(self, model_input: Any) -> Any:
        """Score a frame, or a dict of frames: `source`, any `customers`, and events by name."""
        tables = dict(model_input) if isinstance(model_input, dict) else {"source": model_input}
        return self.model.predict(tables.pop("source"), tables.pop("customers", None), tables)


def _load_pyfunc(path: str) -> _Scorer:
    return _Scorer(load(path))
