"""`churncast windows`: comparing how many days without a purchase should count as churn."""

import tempfile
from dataclasses import asdict, dataclass

import pyarrow as pa

from churncore.config import Config
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.events.silences import Windows
from churncore.execution.flow import Flow
from churncore.io.atomic import claim, write_atomically
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.reading import resolve_source
from churncore.io.tables.writing import publish_table
from preprocessor.profiling.scan import PreprocessingJob
from preprocessor.training_log import read_log
from preprocessor.transaction_log import window_table


@dataclass(frozen=True)
class WindowChoice:
    """The candidate windows with the recommended one, and the paths of their table and plot."""

    windows: Windows
    table: str
    plot: str


@one_snapshot()
def choose_window(
    config: Config, longest: int | None = None, step: int | None = None
) -> WindowChoice:
    """Compare inactivity windows on a transaction log, and write `windows.csv` and `windows.png`.

    Args:
        config: A config with `data.transactions`.
        longest: The longest candidate, in days. Default: chosen from the log.
        step: The days between candidates. Default: chosen from the log.

    Returns:
        The candidates, the recommendation and the two paths.
    """
    if not config.data.transactions:
        raise ChurncastError("A window is for a log, so the config needs data.transactions.")
    paths = [claim(config.output, f"windows.{suffix}") for suffix in ("csv", "png")]
    job = PreprocessingJob.configured(resolve_source(config.data, config.cloud.project), config)
    with tempfile.TemporaryDirectory() as folder:
        log = read_log(Flow(), job.divided(), job, folder)
        windows = window_table(Flow(), log, longest, step)
    for text in (
        f"The data is as of {log.schema.as_of}.",
        *log.notes,
        *log.shard_files.dropped.explained(),
    ):
        note(text)
    table = pa.Table.from_pylist([asdict(candidate) for candidate in windows.candidates])
    publish_table(paths[0], table.schema, table.to_batches())
    write_atomically(paths[1], _plot_png(windows))
    return WindowChoice(windows, *paths)


def _plot_png(windows: Windows) -> bytes:
    """Plot each candidate window's shares, and return the PNG file's contents."""
    from churncast.report import charts

    axes = charts.new_axes("Window: days without a transaction", "", size=(7, 4.2), percent="y")
    days = [candidate.window for candidate in windows.candidates]
    labels = {
        "churned": "Customers who had a longer silence",
        "decrease": "Its decrease from the last window",
        "come_back": f"Silences that end within {windows.followed} more days",
    }
    for field, label in labels.items():
        shares = [getattr(candidate, field) for candidate in windows.candidates]
        axes.plot(days, shares, "o-", label=label)
    axes.axvline(windows.window, color=charts.GREY, linestyle="--", label="Recommended")
    axes.set_ylim(0, 1.02)
    charts.legend(axes)
    return charts.as_png(axes)
