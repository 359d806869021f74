"""Looks up the three classes that implement a kind of input, such as `data.durations`."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from churncore.feature_sources.source import FeatureSource
    from churncore.outcomes.definition import ChurnDefinition
    from churncore.splits.policy import SplitPolicy


@dataclass(frozen=True)
class Seams:
    """The classes through which one kind of input defines churn, gives features and is split."""

    churn: type[ChurnDefinition]
    feature_source: type[FeatureSource]
    split_policy: type[SplitPolicy]


@cache
def seams_of(kind: str) -> Seams:
    """Return the classes for a config key under `data`, such as `durations`.

    They are the `SEAMS` of this package's module of that name.
    """
    seams: Seams = import_module(f"{__package__}.{kind}").SEAMS
    return seams
