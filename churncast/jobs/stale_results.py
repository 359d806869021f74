"""Moving the results of an earlier model out of the way, so that none passes for a current one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from churncast.contact_list.files import CURRENT_LIST, keep_unrecorded_list
from churncast.contact_list.plan import ContactPlan
from churncast.evaluation.model_scores import METRICS
from churncast.forecasting.results import FORECAST_FILES
from churncast.jobs.model_results import REPORT, write_report
from churncast.jobs.predict import PREDICTIONS
from churncast.tracking.history import identity_in
from churncore.artifacts.json_files import read_result
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.summary import SUMMARY, Summary
from churncore.artifacts.totals import TOTALS_FILE
from churncore.config import Config
from churncore.console import note
from churncore.io import storage
from churncore.io.atomic import claim, is_claimed

OF_A_MODEL = (*CURRENT_LIST, *FORECAST_FILES, METRICS, TOTALS_FILE, REPORT, PREDICTIONS)
_PREVIOUS = "previous"


@contextmanager
def replacing_the_model(config: Config) -> Iterator[None]:
    """Wrap a training, and move the old model's results to `previous` if the model is replaced."""
    keep_unrecorded_list(config)
    before = identity_in(config.output)
    try:
        yield
    finally:
        if identity_in(config.output) != before:
            retire(config.output, OF_A_MODEL)


def renew_report(config: Config, manifest: Manifest, plan: ContactPlan | None) -> str | None:
    """Write the report again, or retire it if the folder's records are another model's."""
    summary = read_result(Summary, storage.join(config.output, "data", SUMMARY))
    if summary and summary.fingerprint() == manifest.trained_on:
        return write_report(config, summary, plan)
    retire(config.output, [REPORT])  # It would contradict the new results.
    return None


def retire(output: str, names: Iterable[str]) -> None:
    """Move the named files to `output`'s `previous` folder, if churncast wrote them."""
    stale = [
        name
        for name in names
        if is_claimed(output, name) and storage.is_file(storage.join(output, name))
    ]
    folder = storage.join(output, _PREVIOUS)
    for name in stale:
        storage.move(storage.join(output, name), claim(folder, name))
    if stale:
        note(f"Results that no longer hold were moved to {folder}: {', '.join(stale)}.")
