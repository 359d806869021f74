"""Moving the results of an earlier model out of the way, so that none passes for a current one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from churncast.evaluation import METRICS
from churncast.judging import REPORT
from churncast.lists import CURRENT_LIST, keep_unrecorded_list
from churncore import storage
from churncore.config import Config
from churncore.console import note
from churncore.drafts import claim, is_claimed
from churncore.manifest import MANIFEST, Folders, Manifest, read_result
from churncore.outlook import OUTLOOK

PREDICTIONS = "predictions.csv"
OF_A_MODEL = (*CURRENT_LIST, METRICS, OUTLOOK, REPORT, PREDICTIONS)
_PREVIOUS = "previous"


@contextmanager
def replacing_the_model(config: Config) -> Iterator[None]:
    """Around a training: once another model is in place, retire the last one's results."""
    keep_unrecorded_list(config)
    before = _identity(config.output)
    try:
        yield
    finally:
        if _identity(config.output) != before:
            retire(config.output, OF_A_MODEL)


def _identity(output: str) -> str | None:
    manifest = read_result(Manifest, storage.join(Folders.within(output).model, MANIFEST))
    return manifest.identity if manifest else None


def retire(output: str, names: Iterable[str]) -> None:
    """Move those of these results that churncast wrote from an output folder to its `previous`."""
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
