"""The five points that open the churn report."""

from churncast.contact_list.plan import ContactPlan
from churncast.decisions.calibration import Calibration
from churncast.evaluation.horizon_scores import CalibrationScores
from churncast.report.pages import figure
from churncast.report.results import Results

_NAMED = 3
_NEAR = 0.1
_PERIOD = "period"


def sentences(results: Results) -> list[str]:
    """The report's opening: how many will leave, whom to contact, why, and how far to trust it."""
    return [
        sentence(results) for sentence in (_how_many, _what_to_do, _why, _ranking_quality, _trust)
    ]


def advice(plan: ContactPlan) -> str:
    """Summarise a contact plan in words: its size, cost, saves, gain and break-even rate."""
    policy = plan.portfolio.policy
    if not policy.contacted:
        return (
            "Contact nobody: within the limits, no customer's expected gain passes the cost of a "
            "contact."
        )
    return (
        f"Contacting the {policy.contacted:,} most rewarding customers costs "
        f"{figure(policy.cost, 'money')} and should keep about {policy.expected_saves:,.0f} of "
        f"them, for a net gain of {figure(policy.net_gain, 'money')} in {plan.value_is}. "
        f"That assumes that a contact keeps {figure(plan.save_rate, '.0%')} of those who would "
        f"leave. It pays if it keeps over {figure(policy.break_even_save_rate, '.1%')} of them."
    )


def _how_many(results: Results) -> str:
    totals, verb = results.outlook, results.wording.churn
    if not totals or results.horizon not in totals.leavers:
        return "Today's customers have not been scored with this model, which churncast run does."
    if not totals.active:
        return "Everyone in the data has left already, so there is nobody to score."
    leavers = totals.leavers[results.horizon]
    worth = ""
    if (plan := results.plan) and plan.costs:
        value = figure(leavers * plan.costs.value, "money")
        worth = f" Together they are worth about {value} in {plan.value_is}."
    return (
        f"Of your {totals.active:,} active customers, about {leavers:,.0f} "
        f"({leavers / totals.active:.0%}) are expected to {verb} in the next {results.span}."
        f"{worth}{_forecast(results)}"
    )


def _forecast(results: Results) -> str:
    """Say how many customers the forecast ends with, if there is one."""
    if not (results.forecast and (monthly := results.forecast.monthly)):
        return ""
    staying = monthly.total.customers.mean
    joined = ""
    if monthly.new:
        joined = f", or {staying[-1] + monthly.new.customers[-1]:,.0f} with those who join"
    months = f"{len(staying) - 1} month{'s' if len(staying) > 2 else ''}"
    return f" In {months}, about {staying[-1]:,.0f} customers should still be there{joined}."


def _ranking_quality(results: Results) -> str:
    if not (ranking := results.ranking):
        return f"{results.untested}, so it is not known how well they are found."
    opening = (
        f"In the test, the tenth of customers that the model rated riskiest held "
        f"{ranking.model.capture.value:.0%} of those who churned, "
        f"{ranking.model.lift.value:.1f} times their share"
    )
    if not ranking.model.roc_auc.low > 0.5:
        return f"{opening}, but its ranking cannot be told from chance, so do not target by it."
    names = {"linear model": "a plain linear model"}
    if ranking.no_better_than:
        baselines = " or ".join(names.get(name, name) for name in ranking.no_better_than)
        return f"{opening}, but it ranks no better than {baselines}."
    baselines = " and ".join(names.get(name, name) for name in ranking.rivals)
    return f"{opening}, and it ranks better than {baselines}."


def _trust(results: Results) -> str:
    """Say whether the totals can be trusted. The latest period counts most, as churn may drift."""
    if not (results.calibration and results.metrics):
        return "Its risks have not been checked against outcomes, so do not budget by them yet."
    checks = [_latest_check(results.calibration, results.span)]
    checks += [
        _latest_check(scores, results.span_of(horizon))
        for horizon, scores in results.metrics.calibration.items()
        if float(horizon) < float(results.horizon)
    ]
    level = results.level_ahead
    if level is None:  # Otherwise the whole test includes moments before the move could be known.
        checks.append((results.calibration.model, "in the whole test"))
    for calibration, when in checks:
        if not _is_near(calibration) and (
            calibration.excess.low > 0 or calibration.excess.high < 0
        ):
            side = "high" if calibration.excess.value > 0 else "low"
            facts = _facts(calibration, when)
            if level is not None:
                return (
                    f"Churn has moved for everyone, and its totals already assume {level:.1f} "
                    f"times the average rate, but its risks ran {side} of late: {facts}."
                )
            return f"Its risks ran {side}, so allow for that in a budget: {facts}."
    latest, when = checks[0]
    if not _is_near(latest) or latest.excess.error > _NEAR * _rarer_share(latest):
        return f"The test is too small to vouch for its totals: {_facts(latest, when)}."
    if level is not None:
        return (
            f"Churn has moved for everyone, and its totals hold if it stays near {level:.1f} times "
            f"the average rate: {_facts(latest, when)}."
        )
    if _PERIOD not in results.calibration.slices:
        return (
            f"Its totals hold if customers leave as they used to, which data without dates cannot "
            f"show: {_facts(latest, when)}."
        )
    return f"Its totals can be taken at face value: {_facts(latest, when)}."


def _latest_check(scores: CalibrationScores, span: str) -> tuple[Calibration, str]:
    """The calibration in the test's latest period, or overall without dates, and words for when."""
    if periods := scores.slices.get(_PERIOD):
        return list(periods.values())[-1], f"in the test's latest {span}"
    return scores.model, "in the test"


def _is_near(calibration: Calibration) -> bool:
    return abs(calibration.excess.value) <= _NEAR * _rarer_share(calibration)


def _rarer_share(calibration: Calibration) -> float:
    return min(calibration.observed.value, 1 - calibration.observed.value)


def _facts(calibration: Calibration, when: str) -> str:
    predicted, observed = calibration.predicted, calibration.observed.value
    return f"it expected {predicted:.1%} to churn {when}, and {observed:.1%} did"


def _why(results: Results) -> str:
    importance = results.metrics.leading_topics if results.metrics else {}
    names = [f"“{name}”" for name, rise in importance.items() if rise > 0][:_NAMED]
    if not importance and results.summary.features:
        return (
            "What sets the risky customers apart has not been measured, which takes held-out data."
        )
    if not names:
        return "No column is known to set the risky customers apart."
    listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    return f"The risk depends most on {listed}. That is a link, and no proof of a cause."


def _what_to_do(results: Results) -> str:
    if results.plan:
        return advice(results.plan)
    return (
        "For a list of whom to contact, say in the config's decision section what a customer is "
        "worth, what a contact costs and how often it works, and run churncast decide."
    )
