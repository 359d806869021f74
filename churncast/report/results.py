"""All that the churn report tells of."""

from dataclasses import dataclass
from functools import cached_property

from churncast.actions import Plan
from churncast.evaluation import Metrics
from churncast.layers import CalibrationLayer, DecisionLayer, RankingLayer
from churncore.manifest import Manifest, Summary
from churncore.outcomes import days_in
from churncore.outlook import Outlook

_AMPLE_LEAVERS = 200


@dataclass(frozen=True)
class Results:
    """The last three are missing where their stages have not run with this model."""

    summary: Summary
    manifest: Manifest
    metrics: Metrics | None
    outlook: Outlook | None
    plan: Plan | None

    @property
    def is_log(self) -> bool:
        """Whether churn is silence in a log."""
        return self.manifest.table.log is not None

    @property
    def unit(self) -> str:
        """That of all times."""
        return self.manifest.table.columns.outcome.unit

    @property
    def month_name(self) -> str:
        """What the outlook's steps are called."""
        return "Month" if days_in(self.unit) else "Step"

    @cached_property
    def horizon(self) -> str:
        """The one that is shown in full: the decision's, or else the first with ample leavers."""
        if self.plan:
            return f"{self.plan.horizon:g}"
        known = [f"{horizon:g}" for horizon in self.manifest.horizons]
        layers = self.metrics.ranking if self.metrics else {}
        judged = [key for key in layers if not self.outlook or key in self.outlook.leavers]
        return max(
            judged, key=lambda key: min(layers[key].churned, _AMPLE_LEAVERS), default=known[0]
        )

    @property
    def span(self) -> str:
        """That horizon in words."""
        return self.span_of(self.horizon)

    def span_of(self, horizon: str) -> str:
        """Any horizon in words, such as `30 days`."""
        unit = self.unit.removesuffix("s") if horizon == "1" else self.unit
        return f"{horizon} {unit or 'units of time'}"

    @property
    def untested(self) -> str:
        """Why there are no test figures at that horizon."""
        if not self.summary.splits["test"].rows:
            return "There is no test split"
        if self.metrics and self.horizon in self.metrics.brier:
            return "There are too few test outcomes at this horizon"
        return "The model has not been evaluated at this horizon"

    @property
    def ranking(self) -> RankingLayer | None:
        """The first layer at that horizon."""
        return self.metrics.ranking.get(self.horizon) if self.metrics else None

    @property
    def calibration(self) -> CalibrationLayer | None:
        """The second."""
        return self.metrics.calibration.get(self.horizon) if self.metrics else None

    @property
    def decision(self) -> DecisionLayer | None:
        """The third."""
        return self.metrics.decision.get(self.horizon) if self.metrics else None
