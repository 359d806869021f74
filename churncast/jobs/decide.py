"""`churncast decide`: choosing which customers to contact, by expected gain."""

import tempfile
from dataclasses import dataclass

from churncast.contact_list.files import CURRENT_LIST, keep_unrecorded_list, publish_list
from churncast.contact_list.plan import ContactPlan, choose_customers, prospect_extract
from churncast.contact_list.prospects import read_prospects
from churncast.contact_list.suppression import suppressed_ids
from churncast.jobs.stale_results import renew_report
from churncast.opening import opened, request_after_training, source_of
from churncast.report import printing
from churncore.artifacts.manifest import Folders, read_manifest
from churncore.config import Config
from churncore.config.loading import Given, load_config
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.io.atomic import claim, locked
from churncore.io.databases.snapshots import one_snapshot
from churncore.outcomes.schema import ID
from serving.models.loading import load_predictor


@dataclass(frozen=True)
class DecisionResult:
    """The result of `decide`: the contact plan, and the paths of the files written."""

    plan: ContactPlan
    """The expected cost, saves and net gain, as stored in `decision.json`."""
    actions: str
    """The path of `actions.csv`, the list of customers to contact or hold out."""
    report: str | None
    """The path of the report, or None if the output folder lacks this model's training records."""
    kept: str
    """The path of the list's dated copy, which no later command replaces."""

    def __repr__(self) -> str:
        return printing.decided_text(self)


@one_snapshot()
def decide(config: Config | Given) -> DecisionResult:
    """Choose which customers to contact with a retention offer, as `churncast decide` does.

    It scores the config's source with the model in the output folder, so call `run` first. It
    writes `actions.csv` and `decision.json` with dated copies, and updates the report.

    Args:
        config: The path of a YAML config, or its contents as a dict. It needs a `decision` section,
            which docs/config.md describes.

    Returns:
        The `plan`, with the paths of the list (`actions`), its dated copy (`kept`) and the
        `report`.

    Raises:
        ChurncastError: The config has no `decision`, there is no trained model, or the data is
            wrong. The message says what to change.

    Examples:
        >>> import churncast
        >>> config = {
        ...     "data": {
        ...         "source": "configs/data/durations.csv",
        ...         "id": "customer_id",
        ...         "durations": {"duration": "tenure", "event": "churned"},
        ...     },
        ...     "model": {"members": 1},
        ...     "training": {"epochs": 2},
        ...     "decision": {"horizon": 90, "value": 400, "cost": 10, "save_rate": 0.3},
        ...     "output": "runs/campaign",
        ... }
        >>> trained = churncast.run(config)
        >>> churncast.decide(config).actions
        'runs/campaign/actions.csv'
    """
    config = load_config(config)
    if config.decision is None:
        raise ChurncastError(
            "The config needs a section such as `decision: {value: 400, cost: 10, save_rate: 0.3}`."
        )
    folder, project = Folders.within(config.output).model, config.cloud.project
    manifest = read_manifest(folder)
    with locked(config.output), tempfile.TemporaryDirectory() as scratch:
        keep_unrecorded_list(config)
        actions, *_ = [claim(config.output, name) for name in CURRENT_LIST]
        extract = prospect_extract(config, manifest)
        suppressed = suppressed_ids(config.decision, manifest.table.columns.id or ID, project)
        source = source_of(config, manifest.table)
        predictor = load_predictor(folder, extract.manifest)
        with opened(source, manifest.table, request_after_training(config)) as table:
            prospects = read_prospects(table, predictor, extract, scratch)
        for text in table.notes:
            note(text)
        choice = choose_customers(config, prospects, extract, suppressed)
        kept = publish_list(choice, predictor, config.output)
        report = renew_report(config, manifest, choice.plan)
    return DecisionResult(choice.plan, actions, report, kept)
