"""The results that the churn report shows, gathered from a job's files."""

from dataclasses import dataclass
from functools import cached_property

from churncast.contact_list.plan import ContactPlan
from churncast.evaluation.horizon_scores import CalibrationScores, DecisionScores, RankingScores
from churncast.evaluation.model_scores import Metrics
from churncast.forecasting.results import StoredForecast
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.summary import Summary
from churncore.artifacts.totals import Totals
from churncore.outcomes.definition import Wording
from churncore.parsing.units import days_in

_AMPLE_LEAVERS = 200


@dataclass(frozen=True)
class Results:
    """A job's results, for the churn report.

    Attributes:
        summary: The summary of the preprocessed data.
        manifest: The model's manifest.
        metrics: The test scores, or None if this model has not been evaluated.
        outlook: The totals of expected leavers, or None if it has not scored the active customers.
        plan: The contact plan, or None if `decide` has not run with this model.
        forecast: The same for `forecast`.
    """

    summary: Summary
    manifest: Manifest
    metrics: Metrics | None
    outlook: Totals | None
    plan: ContactPlan | None
    forecast: StoredForecast | None = None

    @property
    def wording(self) -> Wording:
        """The words for this model's definition of churn."""
        return self.manifest.table.churn.wording

    @property
    def unit(self) -> str:
        """The unit of all times, such as "days", or an empty string if it is unknown."""
        return self.manifest.table.columns.unit

    @property
    def month_name(self) -> str:
        """What to call a step of the totals: "Month", or "Step" if the unit is unknown."""
        return "Month" if days_in(self.unit) else "Step"

    @cached_property
    def horizon(self) -> str:
        """The main horizon, which the report shows in full, as a key such as "30".

        It is the decision's horizon, or else the first with ample leavers in the test, or else the
        one with the most.
        """
        if self.plan:
            return f"{self.plan.horizon:g}"
        known = [f"{horizon:g}" for horizon in self.manifest.horizons]
        rankings = self.metrics.ranking if self.metrics else {}
        judged = [key for key in rankings if not self.outlook or key in self.outlook.leavers]
        return max(
            judged, key=lambda key: min(rankings[key].churned, _AMPLE_LEAVERS), default=known[0]
        )

    @property
    def span(self) -> str:
        """The main horizon in words, such as `30 days`."""
        return self.span_of(self.horizon)

    def span_of(self, horizon: str) -> str:
        """Write a horizon key with its unit, such as `30 days` for "30"."""
        unit = self.unit.removesuffix("s") if horizon == "1" else self.unit
        return f"{horizon} {unit or 'units of time'}"

    @property
    def level_ahead(self) -> float | None:
        """The calendar level that today's risks assume at first, or None if it has not moved."""
        calendar = self.manifest.calendar
        return float(calendar.known_at(0).at(0)) if calendar and calendar.has_moved else None

    @property
    def untested(self) -> str:
        """The reason to give if there are no test scores at the main horizon."""
        if not self.summary.splits["test"].rows:
            return "There is no test split"
        if self.metrics and self.horizon in self.metrics.brier:
            return "There are too few test outcomes at this horizon"
        return "The model has not been evaluated at this horizon"

    @property
    def ranking(self) -> RankingScores | None:
        """The ranking scores at the main horizon, if there are any."""
        return self.metrics.ranking.get(self.horizon) if self.metrics else None

    @property
    def calibration(self) -> CalibrationScores | None:
        """The calibration scores at the main horizon, if there are any."""
        return self.metrics.calibration.get(self.horizon) if self.metrics else None

    @property
    def decision(self) -> DecisionScores | None:
        """The decision rules' scores at the main horizon, if there are any."""
        return self.metrics.decision.get(self.horizon) if self.metrics else None
