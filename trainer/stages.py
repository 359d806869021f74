"""The stages of a training, which the command line and the Python API share.

Usually there is one fit (`only`). With an out-of-time test, a `backtest` model is trained on what
was known at the cut-off, and the model to use is then trained on all the data (`refit`).
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from typing import Literal

from churncore.artifacts.manifest import Manifest
from churncore.artifacts.summary import SplitName, Summary
from churncore.config import Learning
from churncore.console import note
from trainer.data.dataset import Dataset, from_observations
from trainer.final_manifest import with_training_results
from trainer.loop.fit import Fit
from trainer.models.hazard import HazardModel

Stage = Literal["only", "backtest", "refit"]


@dataclass(frozen=True)
class FinishedFit:
    """A training that has run to its end, and the manifest of its model."""

    stage: Stage
    fit: Fit
    manifest: Manifest


def train_in_stages(
    summary: Summary,
    read_split: Callable[[SplitName], Dataset],
    learning: Learning,
    run: Callable[[Stage, Fit], None],
    earlier: HazardModel | None = None,
    side_by_side: bool = True,
) -> list[FinishedFit]:
    """Train the model that is tested and, after an out-of-time split, refit on all the data.

    Args:
        summary: The preprocessing summary of the data.
        read_split: Returns a split by its name. The test split is never asked for.
        learning: The model, training and calibration settings.
        run: Takes a fit through its epochs, with whatever logs and checkpoints the caller wants.
        earlier: A model to warm-start from. A backtest ignores it, since that model has seen the
            test period.
        side_by_side: Whether the two fits may run at once, since neither keeps two cores busy.

    Returns:
        The fit that is tested, and then the refit if there is one. The last is the model to use.
    """
    manifest, splits = summary.manifest(), (read_split("train"), read_split("validation"))
    if not summary.has_refit:
        run("only", fit := Fit(manifest, *splits, learning, earlier))
        return [_finished("only", fit, manifest, learning, summary.trained_until)]

    schema_at_cutoff = summary.table.with_outcome(as_of=summary.tested_from)
    at_cutoff = manifest.model_copy(update={"table": schema_at_cutoff})
    tested = Fit(at_cutoff, *splits, learning)

    def backtest() -> FinishedFit:
        run("backtest", tested)
        return _finished("backtest", tested, at_cutoff, learning, summary.tested_from)

    with ThreadPoolExecutor(1) as pool:
        try:
            first = pool.submit(backtest)
            if not side_by_side:
                first.result()
            # Going on from the backtest's weights would save epochs, but ranks a little worse.
            final = Fit(
                manifest, read_split("refit"), from_observations([], manifest), learning, earlier
            )
            run("refit", final)
            done = first.result()
        finally:
            tested.is_cancelled = True  # After Ctrl-C, the other thread must not train on.
    manifest = manifest.model_copy(update={"recalibration": done.manifest.recalibration})
    return [done, _finished("refit", final, manifest, learning, summary.trained_until)]


def _finished(
    stage: Stage, fit: Fit, manifest: Manifest, learning: Learning, until: date | None
) -> FinishedFit:
    manifest = with_training_results(manifest, fit, learning, until)
    if stage != "backtest" and manifest.calendar and manifest.calendar.has_moved:
        note(manifest.calendar.remark())
    return FinishedFit(stage, fit, manifest)
