"""The five sentences that open the churn report."""

from churncast.actions import Plan
from churncast.report.pages import figure
from churncast.report.results import Results

_NAMED = 3
_NEAR = 0.1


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
        f"them, for a net gain of {figure(policy.net_gain, 'money')}, if it keeps "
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
    if not results.calibration:
        return "Its chances have not been checked against outcomes, so do not budget by them yet."
    found = results.calibration.model
    facts = (
        f"it expected {found.predicted:.1%} to churn in the test, and {found.observed.value:.1%} "
        "did"
    )
    sure = found.excess.low > 0 or found.excess.high < 0
    if abs(found.excess.value) <= _NEAR * min(found.observed.value, 1 - found.observed.value):
        return f"Its totals can be taken at face value: {facts}."
    if not sure:
        return f"Its totals are as near as a test of this size can tell: {facts}."
    return (
        f"Its chances ran {'high' if found.excess.value > 0 else 'low'}, so allow for that in a "
        f"budget: {facts}."
    )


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
