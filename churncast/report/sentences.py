"""The five sentences that open the churn report."""

from churncast.actions import Plan
from churncast.decisions.calibration import Calibration
from churncast.layers import CalibrationLayer
from churncast.report.pages import figure
from churncast.report.results import Results

_NAMED = 3
_NEAR = 0.1
_PERIOD = "period"


def sentences(results: Results) -> list[str]:
    """How many will leave, how well they are found and counted, why, and what to do."""
    return [one(results) for one in (_how_many, _finding, _trust, _why, _what_to_do)]


def advice(plan: Plan) -> str:
    """A plan in one sentence."""
    policy = plan.portfolio.policy
    if not policy.contacted:
        return (
            "Contact nobody: within the limits, no customer's expected gain passes the cost of a "
            "contact."
        )
    return (
        f"Contacting the {policy.contacted:,} most rewarding customers costs "
        f"{figure(policy.cost, 'money')} and should keep about {policy.expected_saves:,.0f} of "
        f"them, for a net gain of {figure(policy.net_gain, 'money')} in {plan.value_is}, "
        "if it keeps "
        f"{figure(plan.save_rate, '.0%')} of those who would leave; it breaks even at "
        f"{figure(policy.break_even_save_rate, '.0%')}."
    )


def _how_many(results: Results) -> str:
    outlook, verb = results.outlook, "buy nothing" if results.is_log else "leave"
    if not outlook or results.horizon not in outlook.leavers:
        return "Today's customers have not been scored with this model, which churncast run does."
    if not outlook.active:
        return "Everyone in the data has left already, so there is nobody to score."
    leavers = outlook.leavers[results.horizon]
    return (
        f"Of your {outlook.active:,} active customers, about {leavers:,.0f} "
        f"({leavers / outlook.active:.0%}) are expected to {verb} in the next {results.span}."
    )


def _finding(results: Results) -> str:
    if not (layer := results.ranking):
        return f"{results.untested}, so it is not known how well they are found."
    found = (
        f"In the test, the tenth of customers that the model rated riskiest held "
        f"{layer.model.capture.value:.0%} of those who churned, {layer.model.lift.value:.1f} times "
        "their share"
    )
    if not layer.model.roc_auc.low > 0.5:
        return f"{found}, but its ranking cannot be told from chance, so do not target by it."
    names = {"linear model": "a plain linear model"}
    if layer.no_better_than:
        rivals = " or ".join(names.get(name, name) for name in layer.no_better_than)
        return f"{found}, but it ranks no better than {rivals}."
    return (
        f"{found}, and it ranks better than {' and '.join(names.get(n, n) for n in layer.rivals)}."
    )


def _trust(results: Results) -> str:
    """Vouch for the totals only as far as the latest period does, since churn may have moved."""
    if not (results.calibration and results.metrics):
        return "Its chances have not been checked against outcomes, so do not budget by them yet."
    checks = [_latest_check(results.calibration, results.span)]
    checks += [
        _latest_check(layer, results.span_of(horizon))
        for horizon, layer in results.metrics.calibration.items()
        if float(horizon) < float(results.horizon)
    ]
    checks.append((results.calibration.model, "in the whole test"))
    for found, when in checks:
        if not _is_near(found) and (found.excess.low > 0 or found.excess.high < 0):
            side = "high" if found.excess.value > 0 else "low"
            return f"Its chances ran {side}, so allow for that in a budget: {_facts(found, when)}."
    latest, when = checks[0]
    if not _is_near(latest) or latest.excess.error > _NEAR * _rarer_share(latest):
        return f"The test is too small to vouch for its totals: {_facts(latest, when)}."
    if _PERIOD not in results.calibration.slices:
        return (
            f"Its totals hold if customers leave as they used to, which data without dates cannot "
            f"show: {_facts(latest, when)}."
        )
    return f"Its totals can be taken at face value: {_facts(latest, when)}."


def _latest_check(layer: CalibrationLayer, span: str) -> tuple[Calibration, str]:
    """The calibration in the test's latest period, or without dates in all of it, and when."""
    if periods := layer.slices.get(_PERIOD):
        return list(periods.values())[-1], f"in the test's latest {span}"
    return layer.model, "in the test"


def _is_near(found: Calibration) -> bool:
    return abs(found.excess.value) <= _NEAR * _rarer_share(found)


def _rarer_share(found: Calibration) -> float:
    return min(found.observed.value, 1 - found.observed.value)


def _facts(found: Calibration, when: str) -> str:
    return f"it expected {found.predicted:.1%} to churn {when}, and {found.observed.value:.1%} did"


def _why(results: Results) -> str:
    importance = results.metrics.importance if results.metrics else {}
    names = [name for name, rise in importance.items() if rise > 0][:_NAMED]
    if not importance and results.summary.features:
        return (
            "What sets the risky customers apart has not been measured, which takes held-out data."
        )
    if not names:
        return "No column is known to set the risky customers apart."
    listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    return f"Risk goes most with {listed}, which is a sign of whom to ask and no proof of a cause."


def _what_to_do(results: Results) -> str:
    if results.plan:
        return advice(results.plan)
    return (
        "For a list of whom to contact, say in the config's decision section what a customer is "
        "worth, what a contact costs and how often it works, and run churncast decide."
    )
