"""Results as a few lines of text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from churncast.report.pages import figure, interval
from churncore.console import printable

if TYPE_CHECKING:
    from churncast.actions import Plan
    from churncast.comparison import Comparison
    from churncast.curve_scores import Pair
    from churncast.evaluation import Metrics
    from churncast.jobs import Decided, Run
    from churncast.monitoring import Change, Drift, Watch
    from churncast.promotions.job import Measured
    from churncast.tuning import Tuned
    from churncast.windows import Choice
    from churncore.manifest import Summary

_SHOWN = 5


def summary_text(summary: Summary) -> str:
    """What the records hold."""
    splits = ", ".join(f"{name} {shards.rows:,}" for name, shards in summary.splits.items())
    counts = ", ".join(
        f"{n:,} {name.replace('_', ' ')}" for name, n in (summary.log or {}).items() if n
    )
    return (f"The log has {counts}.\n" if counts else "") + (
        f"{summary.rows:,} {'snapshots' if summary.log else 'rows'} ({splits}), {summary.events:,} "
        f"events, {len(summary.features)} features, {len(summary.intervals)} intervals"
    )


def windows_text(choice: Choice) -> str:
    """The window table, and the recommendation."""
    windows = choice.windows

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{100 * share:.1f}"

    rows = [["window", "churned %", "decrease", "come back %", "snapshots"]]
    for one in windows.candidates:
        shares = map(percent, (one.churned, one.decrease, one.come_back))
        rows.append([str(one.window), *shares, f"{one.snapshots:,}" if one.snapshots else "-"])
    return (
        f"{table_text(rows)}\n\n"
        f"churned:   had a longer silence, of the {windows.cohort:,} customers who bought before "
        f"{windows.cohort_before}\n"
        f"come back: buy within {windows.followed} more days, once they have been silent that "
        "long\nsnapshots: those whose whole window is in the log; none if it is too short to "
        f"train and test\n\nRecommended window: {windows.window} days: {windows.reason}.\n\n"
        f"Table: {choice.table}\nPlot:  {choice.plot}"
    )


def metrics_text(metrics: Metrics) -> str:
    """The scores, beside Kaplan-Meier's."""

    def row(name: str, pair: Pair, digits: int = 4) -> list[str]:
        scores = pair.model, pair.kaplan_meier
        return [name, *("-" if score is None else f"{score:,.{digits}f}" for score in scores)]

    rows = [
        [f"Test split: {metrics.rows:,} rows, {metrics.events:,} events", "model", "Kaplan-Meier"],
        row("concordance (higher is better)", metrics.concordance),
        row("negative log-likelihood", metrics.negative_log_likelihood),
        row("integrated Brier score", metrics.integrated_brier),
        *(row(f"Brier score of survival_{h}", pair) for h, pair in metrics.brier.items()),
    ]
    for horizon, back in metrics.churn.items():
        rows.append(row(f"Brier score of churn_{horizon}", back.brier))
        rows.append(row(f"  leavers expected ({back.left:,} left)", back.expected, digits=0))
    ranked = [
        [
            f"churn_{horizon}",
            *(figure(one.roc_auc.value) for one in (layer.model, *layer.rivals.values())),
            f"no better than {' or '.join(layer.no_better_than)}" * bool(layer.no_better_than),
        ]
        for horizon, layer in metrics.ranking.items()
    ]
    rivals = next((list(layer.rivals) for layer in metrics.ranking.values()), [])
    important = [[printable(name), f"{rise:.4f}"] for name, rise in metrics.importance.items()]
    head = ["Most important features", "rise in loss when shuffled"]
    tables = rows, [["ROC-AUC", "model", *rivals, ""], *ranked], [head, *important[:_SHOWN]]
    return "\n\n".join(table_text(table) for table in tables if len(table) > 1)


def tuned_text(tuned: Tuned) -> str:
    """The best trial beside the first, and where the results are."""

    def cell(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    pair = tuned.trials[0], tuned.best
    rows = [
        ["", "as configured", f"best (trial {tuned.best.number})"],
        ["validation loss", *(f"{trial.validation_loss or 0:.4f}" for trial in pair)],
        *([key, *(cell(trial.settings[key]) for trial in pair)] for key in tuned.best.settings),
    ]
    places = f"Trials:      {tuned.table}\nBest config: {tuned.config}\nModel:       {tuned.model}"
    return f"{table_text(rows)}\n\n{places}"


def run_text(run: Run) -> str:
    """What a whole job found, and where its results are."""
    blocks = [summary_text(run.summary), metrics_text(run.metrics) if run.metrics else None]
    blocks.append(
        f"Model:       {run.model}\nPredictions: {run.predictions}\nReport:      {run.report}"
    )
    return "\n\n".join(filter(None, blocks))


def decided_text(decided: Decided) -> str:
    """The policy beside contacting nobody and everybody."""
    plan = decided.plan
    rows = [
        [
            f"By churn_{plan.horizon:g}, contacting",
            "customers",
            "cost",
            "expected saves",
            "net gain",
            "break-even save rate",
        ]
    ]
    for name, one in zip(
        ("the chosen", "nobody", "everybody"), vars(plan.portfolio).values(), strict=True
    ):
        money = (figure(amount, "money") for amount in (one.cost, one.expected_saves, one.net_gain))
        rows.append([name, f"{one.contacted:,}", *money, figure(one.break_even_save_rate, ".1%")])
    lines = [
        table_text(rows),
        "",
        printable(f"The net gain is in {plan.value_is}, less the cost of the contacts."),
        _holdout_text(plan),
    ]
    if plan.scheduled_ends:
        lines.append(
            f"{plan.scheduled_ends:,} customers have a scheduled end and need another offer. They "
            "are listed apart, in scheduled_ends.csv."
        )
    lines += [f"Actions: {decided.actions}", f"Kept as: {decided.kept}"]
    return "\n".join([*lines, f"Report:  {decided.report}"] if decided.report else lines)


def _holdout_text(plan: Plan) -> str:
    if not plan.held_out:
        return "Nobody is held out, so the save rate cannot be measured."
    power = "is too few to measure any save rate; raise decision.holdout"
    if plan.measurable_save_rate < 1:
        power = f"can measure a save rate of {plan.measurable_save_rate:.0%} or more"
    return (
        f"Held out: {plan.held_out:,} more, with the action `holdout`. Do not contact them.\n"
        f"That forgoes a net gain of {figure(plan.holdout_gain, 'money')}, and {power}."
    )


def measured_text(measured: Measured) -> str:
    """Each arm's effect and ROI, and what the report says of them."""
    from churncast.report.promotions import sentences

    findings = measured.findings
    rows = [["arm", "rows", "mean", "effect (95% interval)", "ROI"]]
    control = figure(next(iter(findings.arms.values())).effect.control, ".6g")
    rows.append([printable(findings.control), f"{findings.control_rows:,}", control, "", ""])
    for name, arm in findings.arms.items():
        figures = figure(arm.effect.treated, ".6g"), interval(arm.effect.difference, "short")
        rows.append([printable(name), f"{arm.rows:,}", *figures, interval(arm.roi, ".2f")])
    places = (
        f"Customers: {measured.customers}\n" * bool(findings.targeting)
        + f"Report:    {measured.report}"
    )
    places += f"\nModel:     {measured.model}" * bool(measured.model)
    return "\n\n".join([table_text(rows), printable("\n".join(sentences(findings))), places])


def comparison_text(found: Comparison) -> str:
    """Each layer's figures for both models."""
    rows = [["", "champion", "challenger", "difference (95% interval)", "better"]]
    for layer, figures in found.layers.items():
        rows.append([layer.capitalize(), "", "", "", ""])
        for name, one in figures.items():
            both = (figure(value, ".4f") for value in (one.champion, one.challenger))
            rows.append([f"  {name}", *both, interval(one.difference, "+.4f"), one.better or ""])
    return (
        f"churn_{found.horizon:g}: {found.cases:,} cases, of which {found.churned:,} churned\n\n"
        f"{table_text(rows)}\n\nThe challenger also makes {found.overlap:.0%} of the champion's "
        "contacts."
    )


def watch_text(watch: Watch) -> str:
    """Each kind of change, with ALARM beside those that call for action."""

    def drifted(name: str, drift: Drift) -> list[str]:
        return [
            f"  {printable(name)}",
            f"{drift.psi:.3f}",
            f"{drift.p_value:.2g}",
            "ALARM" * drift.alarm,
        ]

    def changed(name: str, change: Change | None, form: str) -> list[str]:
        if change is None:
            return [name, "", "not enough outcomes have matured", ""]
        return [
            name,
            figure(change.expected, form),
            interval(change.now, form),
            "ALARM" * change.alarm,
        ]

    alarms = sum(drift.alarm for drift in watch.features.values())
    features = [drifted(*pair) for pair in watch.features.items()][: max(alarms, _SHOWN)]
    drifts = [
        [f"Drift (active customers: {watch.active:,})", "PSI", "p-value", ""],
        [f"Features: {alarms} of {len(watch.features)} have shifted", "", "", ""],
        *features,
        ["Scores", "", "", ""],
        drifted(f"churn_{watch.horizon:g}", watch.scores),
    ]
    changes = [
        ["", "expected", "now", ""],
        changed(f"Action rate: risk from {watch.threshold:.1%}", watch.action_rate, ".1%"),
        changed("Ranking: ROC-AUC", watch.ranking, ".3f"),
        changed("Calibration: churn rate", watch.calibration, ".1%"),
    ]
    return f"{table_text(drifts)}\n\n{table_text(changes)}"


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )
