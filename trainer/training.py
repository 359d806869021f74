"""From a folder of records to a model folder."""

from churncore import storage
from churncore.config import Learning
from churncore.console import progress
from churncore.kaplan_meier import grid_hazards
from churncore.manifest import Summary
from trainer.dataset import from_records
from trainer.export import build_scorer, export
from trainer.fit import Fit
from trainer.logs import tensorboard
from trainer.network import HazardNetwork
from trainer.recipe import recipe_for


def train(records: str, summary: Summary, output: str, settings: Learning) -> str:
    """Train on the records, and write `model` and `logs` in the output folder."""
    manifest = summary.manifest()
    fit = Fit(
        manifest, *(from_records(records, summary, s) for s in ("train", "validation")), settings
    )
    network = fit.network
    recipe = fit._recipe
    with (
        tensorboard(storage.join(output, "logs")) as log,
        progress("Training", recipe.epochs, "epochs") as advance,
    ):
        for epoch in fit.epochs():
            log(epoch)
            advance(1, f"loss {epoch.loss:.4f}")
    export(build_scorer(network, manifest), manifest, storage.join(output, "model"))
    return storage.join(output, "model")
