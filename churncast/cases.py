"""What people act on, as cases to score: a customer active at some moment, and what followed."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from churncast.decisions.bootstrap import Resampling
from churncast.decisions.censoring import followed
from churncast.decisions.scores import Scores
from churncore.arrays import Bools, Floats, Ints
from churncore.curves import Curves, Remaining
from churncore.kaplan_meier import censoring_curve
from churncore.observations import Observations
from churncore.readout import churn_within
from churncore.schema import ID, Schema

MOST_MOMENTS = 6
_AMPLE_CASES = 200_000


@dataclass(frozen=True)
class Cases:
    """The cases at one horizon. One observation may give several, at different moments."""

    horizon: float
    rows: Ints
    """Each one's observation."""
    tenure: Floats
    ago: Floats
    """How long before the as-of date it began, or NaN where the data has no dates."""
    churned: Bools
    weight: Floats
    customers: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, mask: Bools) -> "Cases":
        """The cases that the mask picks."""
        rows = np.flatnonzero(mask)
        return Cases(self.horizon, *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    def risk(self, curves: Curves, schema: Schema) -> Floats:
        """`churn_<h>` as it would have been given at the time, from the observations' curves."""
        return churn_within(
            Remaining.after(curves.take(self.rows), self.tenure), self.horizon, schema
        )

    def scored(self, score: Floats) -> Scores:
        """These cases with some model's scores."""
        return Scores(self.churned, np.asarray(score, float), self.weight, self._resampling)

    @cached_property
    def _resampling(self) -> Resampling:
        return Resampling.of(self.customers)


@dataclass(frozen=True)
class Cohort:
    """Some customers' outcomes, from which the cases at any horizon are drawn."""

    outcomes: Observations
    customers: Ints
    schema: Schema

    @classmethod
    def of(cls, observations: Observations, schema: Schema) -> "Cohort":
        """From observations that have their ids."""
        customers = observations.batch[ID].dictionary_encode().indices.to_numpy()
        return cls(observations.outcomes(), customers, schema)

    def cases(self, horizon: float) -> Cases:
        """The cases whose outcome is known. A small cohort is looked at on more occasions."""
        outcomes = self.outcomes
        moments = int(np.clip(_AMPLE_CASES // max(len(outcomes), 1), 1, MOST_MOMENTS))
        if self.schema.log:
            rows = np.flatnonzero(outcomes.censor_time >= horizon)
            bought = (outcomes.event & (outcomes.duration <= horizon))[rows]
            found = np.zeros(len(rows)), outcomes.censor_time[rows], ~bought, np.ones(len(rows))
            return Cases(horizon, rows, *found, self.customers[rows])

        rows, step = (some.ravel() for some in np.indices((len(outcomes), moments)))
        entry, duration, event = outcomes.entry[rows], outcomes.duration[rows], outcomes.event[rows]
        if np.isnan(outcomes.censor_time).any():
            tenure, ago = self._at_random(step, moments, horizon), np.full(len(rows), np.nan)
            observed = censoring_curve(outcomes.duration - outcomes.entry, outcomes.event)
            churned, weight = followed(duration - entry, event, tenure - entry, horizon, observed)
        else:
            ago = horizon * (step + 1.0)
            tenure = outcomes.censor_time[rows] - ago
            churned, weight = event & (duration <= tenure + horizon), np.ones(len(rows))
        active = (tenure >= entry) & ((duration > tenure) | (tenure == 0))
        cases = Cases(horizon, rows, tenure, ago, churned, weight, self.customers[rows])
        return cases.where(active & (weight > 0))

    def _at_random(self, step: Ints, moments: int, horizon: float) -> Floats:
        """Tenures spread evenly over the data's range. Those that a customer reaches count."""
        duration = self.outcomes.duration
        whole = bool((duration == np.round(duration)).all())
        # Past this, a few customers would stand in for very many.
        reach = max(float(np.quantile(duration, 0.95)) - horizon, 0) + whole
        offsets = np.random.default_rng(0).random(len(duration)).repeat(moments)
        tenure = reach * (step + offsets) / moments
        return np.asarray(np.floor(tenure) if whole else tenure)
