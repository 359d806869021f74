"""Formatting each command's result as text for the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tabulate import tabulate

from churncast.report.pages import figure, interval
from churncore.console import printable

if TYPE_CHECKING:
    from churncast.contact_list.plan import ContactPlan
    from churncast.evaluation.comparison import Comparison
    from churncast.evaluation.curve_scores import Pair
    from churncast.evaluation.model_scores import Metrics
    from churncast.jobs.backtest import BacktestResult
    from churncast.jobs.decide import DecisionResult
    from churncast.jobs.forecast import ForecastResult
    from churncast.jobs.run import Run
    from churncast.jobs.tune import TuningResult
    from churncast.jobs.windows import WindowChoice
    from churncast.monitoring.monitor import Change, Drift, MonitoringResult
    from churncast.promotions.job import PromotionRun
    from churncore.artifacts.summary import Summary

_SHOWN = 5


def summary_text(summary: Summary) -> str:
    """Format a preprocessing summary: the counts of rows, events, features and intervals."""
    splits = ", ".join(f"{name} {shards.rows:,}" for name, shards in summary.splits.items())
    counts = ", ".join(
        f"{count:,} {name.replace('_', ' ')}"
        for name, count in summary.source_counts.items()
        if count
    )
    records = (
        f"{summary.rows:,} {summary.table.churn.wording.rows.lower()} ({splits}), "
        f"{summary.events:,} outcome events, {len(summary.features)} features, "
        f"{len(summary.intervals)} intervals"
    )
    lines = [summary.implied(), *([f"The log has {counts}."] if counts else []), records]
    return "\n".join(lines)


def windows_text(choice: WindowChoice) -> str:
    """Format the table of candidate inactivity windows, and the recommended one."""
    windows = choice.windows

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{100 * share:.1f}"

    rows = [["window", "churned %", "decrease", "come back %", "snapshots"]]
    for candidate in windows.candidates:
        shares = map(percent, (candidate.churned, candidate.decrease, candidate.come_back))
        rows.append(
            [
                str(candidate.window),
                *shares,
                f"{candidate.snapshots:,}" if candidate.snapshots else "-",
            ]
        )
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
    """Format the test scores beside Kaplan-Meier's and other baselines', and the top features."""

    def row(name: str, pair: Pair, digits: int = 4) -> list[str]:
        scores = pair.model, pair.kaplan_meier
        return [name, *("-" if score is None else f"{score:,.{digits}f}" for score in scores)]

    rows = [
        [f"Test split: {metrics.rows:,} rows, {metrics.events:,} events", "model", "Kaplan-Meier"],
        row("concordance (higher is better)", metrics.concordance),
        row("negative log-likelihood (lower is better)", metrics.negative_log_likelihood),
        row("integrated Brier score (lower is better)", metrics.integrated_brier),
        *(row(f"Brier score of survival_{h}", pair) for h, pair in metrics.brier.items()),
    ]
    for horizon, backtest in metrics.churn.items():
        rows.append(row(f"Brier score of churn_{horizon}", backtest.brier))
        rows.append(
            row(f"  leavers expected ({backtest.left:,} left)", backtest.expected, digits=0)
        )
    ranked = []
    for horizon, ranking in metrics.ranking.items():
        aucs = [
            figure(scores.roc_auc.value) for scores in (ranking.model, *ranking.rivals.values())
        ]
        unbeaten = " or ".join(ranking.no_better_than)
        ranked.append([f"churn_{horizon}", *aucs, f"no better than {unbeaten}" if unbeaten else ""])
    baselines = next((list(ranking.rivals) for ranking in metrics.ranking.values()), [])
    important = [[printable(name), f"{rise:.4f}"] for name, rise in metrics.leading_topics.items()]
    head = ["What the model relies on most", "rise in loss when shuffled"]
    causes = [["By cause", "predicted", "observed", "ROC-AUC"]]
    for horizon, by_cause in metrics.causes.items():
        for cause, one in by_cause.items():
            shares = (f"{share:.1%}" for share in (one.predicted, one.observed.value))
            causes.append(
                [
                    f"churn_{horizon}_{cause}",
                    *shares,
                    figure(one.roc_auc.value if one.roc_auc else None),
                ]
            )
    tables = (
        rows,
        [["ROC-AUC (0.5 is guessing)", "model", *baselines, ""], *ranked],
        causes,
        [head, *important[:_SHOWN]],
    )
    return "\n\n".join(table_text(table) for table in tables if len(table) > 1)


def tuned_text(tuned: TuningResult) -> str:
    """Format the best tuning trial beside the config's own settings, and the results' paths."""

    def cell(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    pair = tuned.trials[0], tuned.best
    rows = [
        ["", "as configured", f"best (trial {tuned.best.number})"],
        ["validation loss", *(f"{trial.validation_loss or 0:.4f}" for trial in pair)],
        *([key, *(cell(trial.settings[key]) for trial in pair)] for key in tuned.best.settings),
    ]
    paths = f"Trials:      {tuned.table}\nBest config: {tuned.config}\nModel:       {tuned.model}"
    return f"{table_text(rows)}\n\n{paths}"


def run_text(run: Run) -> str:
    """Format the result of `churncast run`: the summary, the test scores and the paths."""
    blocks = [summary_text(run.summary), metrics_text(run.metrics) if run.metrics else None]
    blocks.append(
        f"Model:       {run.model}\nPredictions: {run.predictions}\nReport:      {run.report}"
    )
    return "\n\n".join(filter(None, blocks))


def decided_text(decided: DecisionResult) -> str:
    """Format the contact plan, beside the policies of contacting nobody and everybody."""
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
    for name, policy in zip(
        ("the chosen", "nobody", "everybody"), vars(plan.portfolio).values(), strict=True
    ):
        money = (
            figure(amount, "money")
            for amount in (policy.cost, policy.expected_saves, policy.net_gain)
        )
        rows.append(
            [name, f"{policy.contacted:,}", *money, figure(policy.break_even_save_rate, ".1%")]
        )
    lines = [
        table_text(rows),
        "",
        printable(f"The net gain is in {plan.value_is}, less the cost of the contacts."),
        _holdout_text(plan),
    ]
    if plan.scheduled_ends:
        lines.append(
            f"{plan.scheduled_ends:,} customers are scheduled to leave within a year, and need "
            "another offer. They are listed apart, in scheduled_ends.csv."
        )
    if changes := plan.changes:
        lines.append(
            f"Since the list of {changes.since}: {changes.new:,} are new, {changes.kept:,} stay "
            f"and {sum(changes.dropped_off.values()):,} dropped off (see dropped_off.csv)."
        )
    lines += [f"Actions: {decided.actions}", f"Kept as: {decided.kept}"]
    return "\n".join([*lines, f"Report:  {decided.report}"] if decided.report else lines)


def _holdout_text(plan: ContactPlan) -> str:
    """Say what the holdout costs, and the smallest save rate that it can measure."""
    if not plan.held_out:
        return "Nobody is held out, so the save rate cannot be measured."
    power = "They are too few to measure any save rate. That takes a longer list, or a larger "
    power += "decision.holdout"
    if plan.measurable_save_rate < 1:
        power = f"They can measure a save rate of {plan.measurable_save_rate:.0%} or more"
    return (
        f"Held out: {plan.held_out:,} more, with the action `holdout`. Do not contact them.\n"
        f"That gives up a net gain of {figure(plan.holdout_gain, 'money')}. {power}."
    )


def forecast_text(result: ForecastResult) -> str:
    """Format the forecast by month, or a log's totals, and the paths of the files."""
    figures, rows = result.figures, []
    if monthly := figures.monthly:
        bands = {name: band for name, band in monthly.total if band}
        rows = [["month", *(text for name in bands for text in (name, "90% band"))]]
        for month in range(len(monthly.extrapolated)):
            row = [str(monthly.dates[month] if monthly.dates else month)]
            for band in bands.values():
                limits = f"{band.low[month]:,.0f} to {band.high[month]:,.0f}" if month else ""
                row += [f"{band.mean[month]:,.0f}", limits]
            rows.append(row)
        for name, totals in monthly.new or ():
            if totals:
                column = [f"new {name}", *(f"{total:,.0f}" for total in totals)]
                rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
    else:
        totals = figures.value.customers, figures.value.purchases, figures.value.value
        rows = [["", "customers", "purchases", "spend"]]
        rows.append([f"Next {figures.value_months} months", *(figure(n, ",.0f") for n in totals)])
    paths = [*result.paths.values(), *filter(None, [result.report])]
    return "\n".join([table_text(rows), "", *paths])


def backtest_text(result: BacktestResult) -> str:
    """Format each model's means over the dates, and churncast's lead over each of the others."""
    forms = {"roc_auc": ".3f", "brier": ".4f", "leavers_in_top": ",.1f"}
    titles = ["ROC-AUC", "Brier score", "leavers in the top"]
    means, leads = (
        [["Mean of the dates", "leavers", "expected", *titles]],
        [["churncast's lead (95% interval)", *titles]],
    )
    for mean in result.means:
        name = f"churn_{mean.horizon:g}, {mean.model}"
        counts = (figure(count, ",.0f") for count in (mean.leavers, mean.expected))
        means.append([name, *counts, *(figure(mean.metrics[m], form) for m, form in forms.items())])
        if mean.model != "churncast":
            leads.append(
                [name, *(interval(mean.leads[m], f"+{form}") for m, form in forms.items())]
            )
    return f"{table_text(means)}\n\n{table_text(leads)}\n\nEach date: {result.path}"


def promotions_text(measured: PromotionRun) -> str:
    """Format an experiment's result: each arm's effect and ROI, and the report's conclusions."""
    from churncast.report.promotions import sentences

    findings = measured.findings
    rows = [["arm", "rows", "mean", "effect (95% interval)", "ROI"]]
    control = figure(next(iter(findings.arms.values())).effect.control, ".6g")
    rows.append([printable(findings.control), f"{findings.control_rows:,}", control, "", ""])
    for name, arm in findings.arms.items():
        figures = figure(arm.effect.treated, ".6g"), interval(arm.effect.difference, "short")
        rows.append([printable(name), f"{arm.rows:,}", *figures, interval(arm.roi, ".2f")])
    paths = [f"Customers: {measured.customers}"] if findings.targeting else []
    paths.append(f"Report:    {measured.report}")
    if measured.model:
        paths.append(f"Model:     {measured.model}")
    conclusions = printable("\n".join(sentences(findings)))
    return "\n\n".join([table_text(rows), conclusions, "\n".join(paths)])


def comparison_text(found: Comparison) -> str:
    """Format the champion's and the challenger's metrics side by side, with their differences."""
    rows = [["", "champion", "challenger", "difference (95% interval)", "better"]]
    for layer, figures in found.layers.items():
        rows.append([layer.capitalize(), "", "", "", ""])
        for name, metric in figures.items():
            both = (figure(value, ".4f") for value in (metric.champion, metric.challenger))
            rows.append(
                [f"  {name}", *both, interval(metric.difference, "+.4f"), metric.better or ""]
            )
    return (
        f"churn_{found.horizon:g}: {found.cases:,} cases, of which {found.churned:,} churned\n\n"
        f"{table_text(rows)}\n\nThe challenger also makes {found.overlap:.0%} of the champion's "
        "contacts."
    )


def monitoring_text(watch: MonitoringResult) -> str:
    """Format the drift and performance checks, with ALARM beside those that call for action."""

    def drifted(name: str, drift: Drift) -> list[str]:
        return [
            f"  {printable(name)}",
            f"{drift.psi:.3f}",
            f"{drift.p_value:.2g}",
            "ALARM" if drift.alarm else "",
        ]

    def changed(name: str, change: Change | None, form: str) -> list[str]:
        if change is None:
            return [name, "", "too few outcomes are known yet", ""]
        return [
            name,
            figure(change.expected, form),
            interval(change.now, form),
            "ALARM" if change.alarm else "",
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
    """Align rows of text in columns: the first column to the left, the others to the right."""
    alignment = ["left", *["right"] * (len(rows[0]) - 1)]
    text = tabulate(
        rows, tablefmt="plain", colalign=alignment, disable_numparse=True, preserve_whitespace=True
    )
    return str(text)
