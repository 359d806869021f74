"""The promotions report, `promotions.html`, with its opening sentences and charts."""

from churncast.promotions.results import Arm, PromotionResults
from churncast.promotions.uplift.curves import HeldOut
from churncast.report import charts
from churncast.report.pages import figure, interval, rendered


def page(results: PromotionResults) -> str:
    """Render the promotions report as HTML."""
    held_out = results.targeting and results.targeting.held_out
    drawn = _curves(held_out, results.value) if held_out else {}
    pictures = {name: charts.as_address(axes) for name, axes in drawn.items()}
    return rendered("promotions.html", f=results, sentences=sentences(results), pictures=pictures)


def sentences(results: PromotionResults) -> list[str]:
    """The five sentences that open the report, about the arm with the highest net gain.

    They say whether the offer worked, whether it paid, how much power the experiment had, whom to
    treat, and whether the assignment looks random.
    """
    name, arm = max(results.arms.items(), key=lambda pair: pair[1].net_gain.value)
    offer = f"The best arm, {name}," if len(results.arms) > 1 else "The offer"
    return [
        _worked(offer, arm, results),
        _paid(arm),
        _power(arm),
        _whom(results),
        _random(results),
    ]


def _worked(offer: str, arm: Arm, results: PromotionResults) -> str:
    effect = arm.effect
    moved = (
        f"{results.outcome} from {figure(effect.control, 'short')} to "
        f"{figure(effect.treated, 'short')}"
    )
    saved = (
        f", a save rate of {interval(arm.save_rate, '.0%')}"
        if arm.save_rate and arm.save_rate.value <= 1
        else ""
    )
    if not effect.significant:
        return f"{offer} moved {moved}{saved}, which cannot be told from chance."
    return f"{offer} {'raised' if effect.difference.value > 0 else 'lowered'} {moved}{saved}."


def _paid(arm: Arm) -> str:
    if arm.roi is None:
        return "It has no known cost, and so no return to measure."
    if arm.roi.low > 1:
        verdict = "so it paid"
    elif arm.roi.high < 1:
        verdict = "so it lost money"
    else:
        verdict = "so it may or may not have paid"
    return (
        f"Across all who got it, each unit spent brought back {interval(arm.roi, '.2f')}, "
        f"{verdict}."
    )


def _power(arm: Arm) -> str:
    found = f"The experiment could have found an effect of {figure(arm.effect.detectable, 'short')}"
    wanted = figure(arm.wanted_effect, "short")
    if not arm.effect.detectable:
        return "The outcome does not vary within the arms, so the experiment's power is unknown."
    if not arm.wanted_effect:
        return f"{found}."
    if not arm.holdout_needed < float("inf"):
        return (
            f"{found}; finding one of {wanted} needs more treated customers, whatever the holdout."
        )
    return f"{found}; finding one of {wanted} needs a holdout of {arm.holdout_needed:,.0f}."


def _whom(results: PromotionResults) -> str:
    if not (targeting := results.targeting):
        return "There is too little here to say on whom it pays."
    plan = (
        f"The expected gain passes the cost for {targeting.paying:,} of {targeting.customers:,} "
        "customers"
    )
    if targeting.treated < targeting.paying:
        plan += f", of whom the budget reaches {targeting.treated:,}"
    if not (held := targeting.held_out):
        return f"{plan}, though there are too few periods to test that."
    earned = f"on {held.rows:,} held-out rows that rule earned a net gain of "
    earned += interval(held.net_gain, "money")
    verdict = "beat treating at random" if held.better_than_chance else "cannot be told from chance"
    return f"{plan}; {earned}, and its targeting {verdict}."


def _random(results: PromotionResults) -> str:
    rule = "These are causal claims, which hold only under random assignment"
    if uneven := [name for name, balance in results.balance.items() if not balance.balanced]:
        return (
            f"{rule}, and the arms differ in {', '.join(uneven[:3])}: unless the offer changed "
            "that, check how they were made."
        )
    checked = "the arms look alike" if results.balance else "there was no column to check that by"
    return f"{rule}; {checked}."


def _curves(held_out: HeldOut, value: float) -> dict[str, charts.Axes]:
    """Draw the Qini curve and, if the offer has a cost, the cost curve."""
    points = held_out.curve
    drawn = {
        "qini": (
            charts.new_axes("Share treated, best first", "Extra outcome", percent="x"),
            [p.share for p in points],
            1.0,
        )
    }
    if points[-1].cost.value > 0:
        drawn["cost"] = (
            charts.new_axes("Extra cost", "Extra value"),
            [p.cost.value for p in points],
            value,
        )
    for name, (axes, across, scale) in drawn.items():
        middle, low, high = (
            [0, *(scale * getattr(p.outcome, key) for p in points)]
            for key in ("value", "low", "high")
        )
        axes.plot([0, *across], middle, label="Targeted")
        axes.fill_between([0, *across], low, high, alpha=0.15, color=charts.BLUE, linewidth=0)
        axes.plot([0, across[-1]], [0, middle[-1]], ":", color=charts.GREY, label="At random")
        axes.plot(across[-1], middle[-1], "o", color=charts.ORANGE, label="Everybody")
        if name == "cost":
            axes.plot(
                [0, across[-1]], [0, across[-1]], "--", color=charts.GREEN, label="Breaking even"
            )
        charts.legend(axes)
    return {name: axes for name, (axes, *_) in drawn.items()}
