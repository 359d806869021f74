"""Deciding whether a newly trained model may replace the current one."""

from churncast.evaluation.comparison import compare_scores, follow_both
from churncast.evaluation.follow_up import after_training
from churncast.evaluation.horizon_scores import can_be_judged
from churncast.opening import request_for
from churncore.artifacts.manifest import MANIFEST, Folders
from churncore.artifacts.summary import Summary
from churncore.config import Config
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.tables.reading import resolve_source
from churncore.outcomes.schema import ID
from churncore.splits.id_hashing import hash_ids
from churncore.splits.policy import TEST, split_of


class ModelKeptError(ChurncastError):
    """A new model was trained, but the current one stays in use."""

    exit_status = 5


def objection(config: Config, summary: Summary, candidate: str) -> str | None:
    """Say why the model in the folder `candidate` may not replace the job's, or return None.

    Both are judged on the test customers, who are the same in every training. Where the test is of
    a later period instead, the models that were trained without that period stand in for them.
    """
    tested = _tested_model(config.output), _tested_model(candidate)
    source = resolve_source(config.data, config.cloud.project)
    request = request_for(config).model_copy(update={"as_of": summary.table.as_of})
    wanted = config.decision.horizon if config.decision else None
    try:
        both, horizon = follow_both(tested, source, config.data.customers, request, wanted)
    except ChurncastError as error:
        return f"the two cannot be compared. {error}"
    if not summary.has_refit:
        splits = split_of(hash_ids(both[0].customers.batch[ID], config.seed), config.split)
        both = [follow_up.among(both[0].keys.filter(splits == TEST)) for follow_up in both]
    examples = both[0].cases(horizon)
    if summary.has_refit:
        examples = after_training(examples, both[0].schema, [each.manifest for each in both])
    old, new = (examples.scored(follow_up.risk(examples)) for follow_up in both)
    if not can_be_judged(old):
        return "too few customers have left among those whom neither model has seen."
    layers = compare_scores(old, new, horizon, None).layers
    figures = {"ROC-AUC": layers["ranking"], "Brier score": layers["calibration"]}
    texts = {
        name: f"its {name} is {layer[name].challenger:.4f} against {layer[name].champion:.4f}"
        for name, layer in figures.items()
    }
    cases = f"on {len(examples):,} outcomes that neither has seen"
    if worse := [texts[n] for n, layer in figures.items() if layer[n].better == "champion"]:
        return f"{cases}, {' and '.join(worse)}, which is worse by more than chance explains."
    note(f"The new model is not worse: {cases}, {' and '.join(texts.values())}.")
    return None


def _tested_model(output: str) -> str:
    folders = Folders.within(output)
    has_backtest = storage.is_file(storage.join(folders.backtest, MANIFEST))
    return folders.backtest if has_backtest else folders.model
