"""Default hyperparameters, chosen from the size of the data where the config leaves them unset."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from churncore.artifacts.manifest import Manifest
from churncore.config import Learning

SCARCE_EVENTS, _AMPLE_EVENTS = 10_000, 150_000
# Below this, a member's fold has too few events to stop on, and the penalty grows up to tenfold.
_FEW_EVENTS, _MOST_TIGHTENING = 300, 10
_USUAL_FEATURES = 40
_MEMBERS = ((16, 10_000), (8, 50_000), (4, 250_000), (1, np.inf))  # up to how many rows
_MOST_RAMPS = 600
_MOST_ROWS_SEEN = 40_000_000
_STEPS_IN_AN_EPOCH = 20
_ROWS_FOR_TWO_REPLICAS = 500_000
_L2_OF_SNAPSHOTS, _L2_OF_CHANGING_COLUMNS = 100.0, 3.0
_MEMBERS_WITH_EVENTS, _MOST_WORK_FOR_THEM = 4, 1_500_000
_FADING = 1.5


@dataclass(frozen=True)
class Hyperparameters:
    """The config's `model` and `training` settings with every default filled in.

    docs/config.md describes those that a config can set. The others are described here.
    """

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
    """Whether a linear path skips the hidden layers. With ample events it only costs time."""
    patience: int
    """How many epochs without enough gain in the held-out loss end the training."""
    pooling: float
    """The weight of all folds' loss in a member's early stopping, from 0 (own fold only) to 1."""
    smoothed_start: bool
    """Whether the first hazards are smoothed. If not, they are Kaplan-Meier's."""
    interval_weights: list[float] | None = None
    """The weight of each interval in the loss, where they are not all 1."""
    replicas: int = 1
    """How many copies of a single network share the gradient steps, each on its own core."""
    least_gain: float = 1e-4
    """Training stops when `patience` epochs have taken less than this share off the loss."""


def default_hyperparameters(
    manifest: Manifest, rows: int, events: int, learning: Learning
) -> Hyperparameters:
    """Choose hyperparameters for a training split of this size.

    Args:
        manifest: Gives the features and the kind of data.
        rows: The number of training rows.
        events: The number of events among them.
        learning: The config's settings. Any that is set overrides the default.

    Returns:
        The complete hyperparameters.
    """
    model, training = learning.model, learning.training
    features, numbers = len(manifest.table.features), len(manifest.table.keys("number"))
    # Events are what a model learns from. With few, it must be regularised, and members cancel the
    # noise in each other's weights. With many, members buy little and cost the most.
    scarce, ample = events < SCARCE_EVENTS, events >= _AMPLE_EVENTS
    shortage = max(_FEW_EVENTS / max(events, 1), 1) ** 2
    width = max(1, features / _USUAL_FEATURES)
    work = rows * width
    members = next(count for count, most in _MEMBERS if work < most)
    members = max(members, 8) if scarce and work < 200_000 else members
    hidden = [96, 48] if scarce else [64, 64]
    defaults = Hyperparameters(
        kind=model.kind,
        members=members,
        hidden=hidden if features else [],
        waves=0.5 if scarce else 0.0,
        dropout=0.3 if scarce else 0.0 if ample else 0.1,
        l2=round(0.5 * min(shortage, _MOST_TIGHTENING), 2) if scarce else 3.0,
        ramps=min(8 if scarce else 2 if ample else 4, _MOST_RAMPS // max(numbers, 1)),
        epochs=int(np.clip(_MOST_ROWS_SEEN // rows, 3, 200)),
        batch_size=int(np.clip(2 ** round(np.log2(rows / _STEPS_IN_AN_EPOCH)), 32, 1024)),
        learning_rate=3e-3 / width**0.5,  # Adam moves every weight at once.
        early_stopping=training.early_stopping,
        linear_path=not ample,
        patience=int(np.clip(round(1500 / rows**0.5), 1, 12)),
        pooling=1 - 1 / shortage,
        smoothed_start=bool(features) or events < _FEW_EVENTS,
    )
    if manifest.table.feature_source.rows_repeat_customers:
        # A customer's snapshots share their past and their outcomes. Most rows repeat another, and
        # a network that can remember customers learns only those whom it has seen.
        defaults = replace(defaults, waves=0.0, l2=_L2_OF_SNAPSHOTS, ramps=min(defaults.ramps, 4))
    if plan := manifest.table.snapshots:
        # Each departure is in the far intervals of many earlier snapshots. At full weight, those
        # would drown the next weeks, which recent behaviour says most about.
        weights = [min(plan.step / edge, 1) ** _FADING for edge in manifest.intervals]
        defaults = replace(defaults, interval_weights=weights, l2=_L2_OF_CHANGING_COLUMNS)
    if plan and plan.tables:
        # Many weak features, each with noise of its own, gain from members and from dropout.
        defaults = replace(
            defaults,
            members=max(members, _MEMBERS_WITH_EVENTS) if work < _MOST_WORK_FOR_THEM else 1,
            dropout=0.15,
            l2=_L2_OF_SNAPSHOTS / 2,
            ramps=1,
            least_gain=1e-3,
            batch_size=min(defaults.batch_size, 512) if work < _MOST_WORK_FOR_THEM else 1024,
        )
    chosen = model.model_dump(exclude_none=True) | training.model_dump(exclude_none=True)
    hyperparameters = replace(defaults, **chosen)
    return replace(
        hyperparameters,
        replicas=2 if hyperparameters.members == 1 and rows >= _ROWS_FOR_TWO_REPLICAS else 1,
    )
