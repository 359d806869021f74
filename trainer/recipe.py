"""The network and the schedule that suit the data's size, where the config leaves them open."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from churncore.config import Model, Training


@dataclass(frozen=True)
class Recipe:
    """The `model` and `training` settings, with every one decided."""

    kind: Literal["flexible", "proportional"]
    members: int
    hidden: list[int]
    dropout: float
    l2: float
    ramps: int
    epochs: int
    batch_size: int
    learning_rate: float
    early_stopping: bool


def recipe_for(rows: int, model: Model, training: Training) -> Recipe:
    """The defaults for this many training rows, overridden by what the config sets."""
    small = rows < 100_000
    defaults = Recipe(
        kind=model.kind,
        members=8 if small else 1,
        hidden=[48, 48] if small else [64, 64],
        dropout=0.2 if small else 0.0,
        l2=3.0,
        ramps=8 if small else 4,
        epochs=100 if small else 20,
        batch_size=int(np.clip(2 ** round(np.log2(rows / 20)), 32, 1024)),
        learning_rate=3e-3,
        early_stopping=training.early_stopping,
    )
    chosen = model.model_dump(exclude_none=True) | training.model_dump(exclude_none=True)
    return replace(defaults, **chosen)
