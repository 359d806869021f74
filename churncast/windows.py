"""`churncast windows`: the table of candidate windows, and its plot."""

import tempfile
from dataclasses import asdict, dataclass

import pyarrow as pa

from churncore.config import Config
from churncore.console import note
from churncore.drafts import claim, write_whole
from churncore.errors import ChurncastError
from churncore.flows import Flow
from churncore.tables.sources import source_of
from churncore.tables.writing import publish_table
from churncore.transactions.silences import Windows
from preprocessor.first_pass import Job
from preprocessor.logs import read_log, window_table


@dataclass(frozen=True)
class Choice:
    """The windows, and where their table and plot are."""

    windows: Windows
    table: str
    plot: str


def choose_window(config: Config, longest: int | None = None, step: int | None = None) -> Choice:
    """Compare the windows, and write `windows.csv` and `windows.png`."""
    if not config.data.transactions:
        raise ChurncastError("A window is for a log, so the config needs data.transactions.")
    paths = [claim(config.output, f"windows.{suffix}") for suffix in ("csv", "png")]
    job = Job.configured(source_of(config.data, config.cloud.project), config)
    with tempfile.TemporaryDirectory() as folder:
        log = read_log(Flow(), job.divided(), job, folder)
        windows = window_table(Flow(), log, longest, step)
    for text in (
        f"The data is as of {log.schema.as_of}.",
        *log.notes,
        *log.dealt.dropped.explained(),
    ):
        note(text)
    table = pa.Table.from_pylist([asdict(candidate) for candidate in windows.candidates])
    publish_table(paths[0], table.schema, table.to_batches())
    write_whole(paths[1], _drawn(windows))
    return Choice(windows, *paths)


def _drawn(windows: Windows) -> bytes:
    from churncast import charts

    axes = charts.new_axes("Window: days without a transaction", "", size=(7, 4.2), percent="y")
    days = [one.window for one in windows.candidates]
    labels = {
        "churned": "Customers who had a longer silence",
        "decrease": "Its decrease from the last window",
        "come_back": f"Silences that end within {windows.followed} more days",
    }
    for field, label in labels.items():
        axes.plot(days, [getattr(one, field) for one in windows.candidates], "o-", label=label)
    axes.axvline(windows.window, color=charts.GREY, linestyle="--", label="Recommended")
    axes.set_ylim(0, 1.02)
    charts.legend(axes)
    return charts.as_png(axes)
