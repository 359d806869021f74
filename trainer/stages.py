"""The stages of a training, which the command line and the Python API share.

Usually there is one fit (`only`). With an out-of-time test, a `backtest` model is trained on what
was known at the cut-off, and the model to use is then trained on all the data (`refit`).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from churncore.artifacts.manifest import Manifest, SplitName, Summary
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
) -> list[FinishedFit]:
    """Train the model that is tested and, after an out-of-time split, refit on all the data.

    Args:
        summary: The preprocessing summary of the data.
        read_split: Returns a split by its name. The test split is never asked for.
        learning: The model, training and calibration settings.
        run: Takes a fit through its epochs, with whatever logs and checkpoints the caller wants.
        earlier: A model to warm-start from. A backtest ignores it, since that model has seen the
            test period.

    Returns:
        The fit that is tested, and then the refit if there is one. The last is the model to use.
    """

    def trained(
        stage: Stage,
        manifest: Manifest,
        train: Dataset,
        validation: Dataset,
        start: HazardModel | None,
    ) -> FinishedFit:
        fit = Fit(manifest, train, validation, learning, start)
        run(stage, fit)
        until = summary.tested_from if stage == "backtest" else summary.trained_until
        manifest = with_training_results(manifest, fit, learning, until)
        if stage != "backtest" and manifest.calendar and manifest.calendar.has_moved:
            note(manifest.calendar.remark())
        return FinishedFit(stage, fit, manifest)

    manifest, splits = summary.manifest(), (read_split("train"), read_split("validation"))
    if not summary.has_refit:
        return [trained("only", manifest, *splits, earlier)]
    schema_at_cutoff = summary.table.with_outcome(as_of=summary.tested_from)
    backtest = trained(
        "backtest", manifest.model_copy(update={"table": schema_at_cutoff}), *splits, None
    )
    manifest = manifest.model_copy(update={"recalibration": backtest.manifest.recalibration})
    no_validation = from_observations([], manifest)
    # Going on from the backtest's weights saves a third of the epochs, but ranks a little worse.
    return [backtest, trained("refit", manifest, read_split("refit"), no_validation, earlier)]
