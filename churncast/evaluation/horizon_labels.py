"""Turning survival outcomes into labelled examples for `churn_<h>`, the risk that users act on.

A labelled example is a customer at a past moment when they were active, with whether they churned
within the horizon after it.
"""

from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property

import numpy as np

from churncast.decisions.bootstrap import Resampling
from churncast.decisions.scores import Scores
from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Schema
from churncore.survival.curves import Curves, Remaining
from churncore.survival.looking_ahead import look_ahead

MOST_MOMENTS = 6
_AMPLE_EXAMPLES = 200_000


@dataclass(frozen=True)
class HorizonLabels:
    """The labelled examples at one horizon. Each array has the shape (examples,).

    One observation may give several examples, at different moments.
    """

    horizon: float
    rows: Ints
    """The index of the observation that each example comes from."""
    tenure: Floats
    ago: Floats
    """How long before the as-of date each example's moment was, or NaN without dates."""
    churned: Bools
    weight: Floats
    customers: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, mask: Bools) -> HorizonLabels:
        """The examples for which the mask is true."""
        rows = np.flatnonzero(mask)
        return HorizonLabels(
            self.horizon, *(getattr(self, field.name)[rows] for field in fields(self)[1:])
        )

    def at_one_level(self, today: bool = False) -> HorizonLabels:
        """The same examples, all to be scored at the average calendar level, or at today's."""
        return replace(self, ago=np.full(len(self), 0 if today else np.nan))

    def risk(self, curves: Curves, manifest: Manifest, as_of: date | None = None) -> Floats:
        """Each example's `churn_<h>` as predicted at its moment, with the level known by then.

        Args:
            curves: The network's curve for each observation.
            manifest: The model's manifest.
            as_of: The date that `ago` counts back from. Default: the end of the training outcomes.
        """
        remaining = self.remaining(curves, manifest, as_of)
        return manifest.table.churn.churn_within(remaining, self.horizon)

    def remaining(self, curves: Curves, manifest: Manifest, as_of: date | None) -> Remaining:
        """Each example's curve from its moment on. The arguments are those of `risk`."""
        schema, calendar, ago = manifest.table, manifest.calendar, self.ago
        if as_of and calendar and calendar.as_of:
            ago = ago - schema.time_between(calendar.as_of, as_of)
        return look_ahead(curves.take(self.rows), self.tenure, manifest, ago)

    def scored(self, score: Floats) -> Scores:
        """Pair these labels with a model's scores, shape (examples,), ready for the metrics."""
        return Scores(self.churned, np.asarray(score, float), self.weight, self._resampling)

    @cached_property
    def _resampling(self) -> Resampling:
        return Resampling.of(self.customers)


@dataclass(frozen=True)
class Cohort:
    """Some customers' outcomes, from which labelled examples can be drawn at any horizon."""

    outcomes: Observations
    customers: Ints
    schema: Schema

    @classmethod
    def of(cls, observations: Observations, schema: Schema) -> Cohort:
        """Build a cohort from observations that include the id column."""
        customers = observations.batch[ID].dictionary_encode().indices.to_numpy()
        return cls(observations.outcomes(), customers, schema)

    def cases(self, horizon: float) -> HorizonLabels:
        """The examples whose outcome at a horizon is known. A small cohort gets more moments."""
        moments_per_row = int(
            np.clip(_AMPLE_EXAMPLES // max(len(self.outcomes), 1), 1, MOST_MOMENTS)
        )
        moments = self.schema.churn.moments(self.outcomes, horizon, moments_per_row)
        return HorizonLabels(horizon, *moments, self.customers[moments.rows])

    def cases_on(self, horizon: float, ago: float) -> HorizonLabels:
        """The examples of one date, which lies `ago` before the as-of date."""
        moments = self.schema.churn.moments_on(self.outcomes, horizon, ago)
        return HorizonLabels(horizon, *moments, self.customers[moments.rows])
