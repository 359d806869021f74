"""The network and the schedule that suit the data's size, where the config leaves them open."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from churncore.config import Learning
from churncore.manifest import Manifest

_SCARCE_EVENTS, _AMPLE_EVENTS = 10_000, 150_000
_USUAL_FEATURES = 40
_MEMBERS = ((16, 10_000), (8, 50_000), (4, 250_000), (1, np.inf))  # up to how many rows
_MOST_RAMPS = 600
_MOST_ROWS_SEEN = 40_000_000
_STEPS_IN_AN_EPOCH = 20
_ROWS_FOR_TWO_LANES = 500_000
_L2_OF_SNAPSHOTS = 100.0


@dataclass(frozen=True)
class Recipe:
    """The `model` and `training` settings, with every one decided."""

    kind: Literal["flexible", "proportional"]
    members: int
    hidden: list[int]
    waves: float
    dropout: float
    l2: float
    ramps: int
    epochs: int
    batch_size: int
    learning_rate: float
    early_stopping: bool
    linear_path: bool
    """Whether one runs around the hidden layers. With ample events it only costs time."""
    patience: int
    lanes: int = 1
    """Copies of a single network that share the steps out between cores."""
    least_gain: float = 1e-4
    """Training stops when `patience` epochs have taken less than this share off the loss."""


def recipe_for(manifest: Manifest, rows: int, events: int, learning: Learning) -> Recipe:
    """The defaults for a training split of this size, overridden by what the config sets."""
    model, training = learning.model, learning.training
    features, numbers = len(manifest.table.features), len(manifest.table.keys("number"))
    # Events are what a model learns from. With few, it must be held back, and members cancel the
    # noise in each other's weights. With many, members buy little and cost the most.
    scarce, ample = events < _SCARCE_EVENTS, events >= _AMPLE_EVENTS
    width = max(1, features / _USUAL_FEATURES)
    work = rows * width
    members = next(count for count, most in _MEMBERS if work < most)
    members = max(members, 8) if scarce and work < 200_000 else members
    hidden = [96, 48] if scarce else [64, 64]
    defaults = Recipe(
        kind=model.kind,
        members=members,
        hidden=hidden if features else [],
        waves=0.5 if scarce else 0.0,
        dropout=0.3 if scarce else 0.0 if ample else 0.1,
        l2=0.5 if scarce else 3.0,
        ramps=min(8 if scarce else 2 if ample else 4, _MOST_RAMPS // max(numbers, 1)),
        epochs=int(np.clip(_MOST_ROWS_SEEN // rows, 3, 200)),
        batch_size=int(np.clip(2 ** round(np.log2(rows / _STEPS_IN_AN_EPOCH)), 32, 1024)),
        learning_rate=3e-3 / width**0.5,  # Adam moves every weight at once.
        early_stopping=training.early_stopping,
        linear_path=not ample,
        patience=int(np.clip(round(1500 / rows**0.5), 1, 12)),
    )
    if manifest.table.log:
        # A customer's snapshots share their past and their outcomes. Most rows repeat another, and
        # a network that can remember customers learns only those whom it has seen.
        defaults = replace(defaults, waves=0.0, l2=_L2_OF_SNAPSHOTS, ramps=min(defaults.ramps, 4))
    chosen = model.model_dump(exclude_none=True) | training.model_dump(exclude_none=True)
    recipe = replace(defaults, **chosen)
    return replace(recipe, lanes=2 if recipe.members == 1 and rows >= _ROWS_FOR_TWO_LANES else 1)
