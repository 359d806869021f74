"""Detects left truncation: an export that lacks the customers who left before some date."""

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.outcomes.observations import Observations

_BANDS = 12
_MOST_SURVIVING = 0.1  # of the expected ends, since a purge may miss a few
_LEAST_MISSING = 0.02  # of all ends
_MIN_EVIDENCE = 7.0  # a log-likelihood ratio, which chance passes once in a thousand tables
_GAPS_COMPARED = 30


def days_since_records_begin(sample: Observations) -> int | None:
    """Find the day from which departures are recorded, if earlier ones are clearly missing.

    The departures expected on each day follow from the later churn rates by tenure. So a contract
    that nobody can leave early is not mistaken for missing data.

    Args:
        sample: Observations of subscriptions, with times in days.

    Returns:
        The number of days from that day to the as-of date, or None if nothing seems to be missing.
    """
    span = int(sample.censor_time.max())
    start = span - sample.censor_time.astype(int)
    seen = np.bincount((start + sample.duration.astype(int))[sample.event], minlength=span + 1)
    days = np.flatnonzero(seen)
    seen_before = np.cumsum(seen) - seen
    cuts = days[seen_before[days] <= _MOST_SURVIVING * seen.sum()]
    expected = _expected_ends(sample, start, span, since=int(cuts[-1]))
    expected_before = np.cumsum(expected) - expected

    # The likelihood that the ends before a cut came at a lower rate than those from it on.
    early, late = seen_before[cuts], seen.sum() - seen_before[cuts]
    early_share = np.clip(expected_before[cuts] / expected.sum(), 1e-12, 1 - 1e-12)
    evidence = early * np.log(np.maximum(early, 1) / (seen.sum() * early_share))
    evidence += late * np.log(late / (seen.sum() * (1 - early_share)))
    implied = late * early_share / (1 - early_share)
    evidence[early > _MOST_SURVIVING * implied] = 0
    best = int(np.argmax(evidence))
    if evidence[best] < _MIN_EVIDENCE or implied[best] < _LEAST_MISSING * seen.sum():
        return None
    # Where ends fall only on the last day of a month or a year, the wait for the first is no gap.
    usual_wait = np.diff(days[best : best + _GAPS_COMPARED]).max(initial=0)
    return span - int(cuts[best]) if cuts[best] > 1.5 * usual_wait else None


def _expected_ends(sample: Observations, start: Ints, span: int, since: int) -> Floats:
    """Return the departures expected on each day, at the rates by tenure from day `since` on.

    Days count from the earliest start, and `span` is the as-of date.
    """
    duration = sample.duration.astype(int)
    recent = sample.event & (start + duration >= since)
    stays = duration[recent]
    # Nobody has ever left earlier than the shortest stay, so the first band starts there.
    edges = np.unique(np.quantile(stays, np.linspace(0, 1, _BANDS + 1), method="lower"))
    expected = np.zeros(span + 1)
    for lower, upper in zip(np.append(edges[0], edges[:-1] + 1), edges, strict=True):
        reached = duration >= lower
        first = start[reached] + lower
        last = start[reached] + np.minimum(duration[reached], upper)
        changes = np.bincount(first, minlength=span + 2) - np.bincount(last + 1, minlength=span + 2)
        at_risk = np.cumsum(changes)[:-1]
        expected += at_risk * ((stays >= lower) & (stays <= upper)).sum() / at_risk[since:].sum()
    return expected
