"""Finding an export that lacks the customers who left before some date."""

import numpy as np

from churncore.labels import build_labels
from churncore.observations import Observations

_SILENT_DAYS = 365
_MANY_ENDS = 30
_BANDS = 12


def missing_ends(sample: Observations, days_since_first_end: int) -> int:
    """How many ends the later rates imply before the first recorded one; 0 unless that is many.

    The rates are those by tenure, so a contract that nobody can leave early implies none.
    """
    tenure_then = sample.censor_time - days_since_first_end
    if tenure_then.max() < _SILENT_DAYS:
        return 0
    before = np.clip(np.minimum(tenure_then, sample.duration), 0, None)
    # Nobody has ever left earlier than the shortest stay, so that stretch is a band of its own.
    stays = sample.duration[sample.event]
    edges = np.quantile(stays, np.linspace(0, 1, _BANDS + 1), method="lower")
    bands = np.unique(np.append(edges, stays.min() - 1))
    bands = bands[bands > 0].tolist()
    if not bands:
        return 0

    def summed(*outcomes: np.ndarray) -> list[np.ndarray]:
        entry, duration, event = outcomes
        return np.split(build_labels(entry, duration, event, bands).sum(axis=0, dtype=float), 2)

    survived, failed = summed(before, sample.duration, sample.event)
    exposed, _ = summed(np.zeros_like(before), before, np.zeros(len(sample), bool))
    implied = float(exposed @ (failed / np.maximum(survived + failed, 1)))
    return round(implied) if implied >= _MANY_ENDS else 0
