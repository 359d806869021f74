"""Results as a few lines of text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from churncast.evaluation import Metrics, Pair
from churncast.jobs import Run
from churncast.tuning import Tuned
from churncore.console import printable
from churncore.manifest import Summary

if TYPE_CHECKING:
    from churncast.windows import Choice

_SHOWN = 5


def summary_text(summary: Summary) -> str:
    """What the records hold."""
    splits = ", ".join(f"{name} {shards.rows:,}" for name, shards in summary.splits.items())
    counts = ", ".join(
        f"{n:,} {name.replace('_', ' ')}" for name, n in (summary.log or {}).items() if n
    )
    return (f"The log has {counts}.\n" if counts else "") + (
        f"{summary.rows:,} {'snapshots' if summary.log else 'rows'} ({splits}), {summary.events:,} events, "
        f"{len(summary.features)} features, {len(summary.intervals)} intervals"
    )


def windows_text(choice: "Choice") -> str:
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
        f"come back: buy within {windows.followed} more days, once they have been silent that long\n"
        "snapshots: those whose whole window is in the log; none if it is too short to train and test\n\n"
        f"Recommended window: {windows.window} days: {windows.reason}.\n\n"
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
    important = [[printable(name), f"{rise:.4f}"] for name, rise in metrics.importance.items()]
    head = ["Most important features", "rise in loss when shuffled"]
    tables = [rows, [head, *important[:_SHOWN]]] if important else [rows]
    return "\n\n".join(map(table_text, tables))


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
    blocks.append(f"Model:       {run.model}\nPredictions: {run.predictions}")
    return "\n\n".join(filter(None, blocks))


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
