"""Measures silences (runs of days with no purchase), and recommends a churn window from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np

from churncore.arrays import Ints
from churncore.errors import ChurncastError
from churncore.events.calendar import Span
from churncore.events.histories import Histories, customers_and_days, next_days
from churncore.events.snapshots import active_on
from churncore.parsing.dates import date_of

_SOURCE_LONGEST, _MOST_CANDIDATES = 360, 24
_FOLLOWED_DAYS = 180
_FEW_COME_BACK = 1 / 3


@dataclass(frozen=True)
class Silences:
    """Counts of silences, which can be summed over a log's shards.

    All arrays but `snapshots` are indexed by a silence's length in days.
    """

    longest: Ints
    """The cohort's customers by their longest silence. An unended one counts in the last entry."""
    ended: Ints
    """The silences that ended with a purchase."""
    open: Ints
    """The silences still running on the log's last day, by their length so far."""
    snapshots: Ints
    """The number of snapshots that each candidate window would give."""


@dataclass(frozen=True)
class Candidate:
    """A candidate churn window: one row of the `windows` table. Shares are from 0 to 1."""

    window: int
    """The window's length in days."""
    churned: float
    """The share of the cohort that has had a silence longer than the window."""
    decrease: float | None
    """The fall in `churned` from the previous candidate, or None for the first."""
    come_back: float | None
    """The share of silences this long that end within `Windows.followed` more days."""
    snapshots: int
    """The snapshots whose whole window is in the log; 0 if the log is too short for this window."""


@dataclass(frozen=True)
class Windows:
    """The candidate churn windows, and the one that is recommended."""

    candidates: list[Candidate]
    cohort: int
    """The number of customers who bought before `cohort_before`."""
    cohort_before: date
    followed: int
    """The further days within which a purchase counts towards `Candidate.come_back`."""
    window: int
    """The recommended window, in days."""
    reason: str
    """Why that window is recommended, as a clause for the user."""


def candidate_windows(span: Span, longest: int | None = None, step: int | None = None) -> list[int]:
    """Return evenly spaced churn windows to compare, in days.

    Args:
        span: The days that the log covers.
        longest: The longest window. It defaults to two thirds of the history, capped at 360 days,
            but at least one third.
        step: The days between windows. It defaults to a day, a week or a multiple of 30 days.

    Raises:
        ChurncastError: If `longest` is not shorter than the log.
    """
    if longest and longest >= span.days:
        raise ChurncastError(f"The log covers {span.days} days, so --longest must be less.")
    longest = longest or max(min(_SOURCE_LONGEST, 2 * span.days // 3), span.days // 3)
    usual = 30 * -(-longest // (30 * _MOST_CANDIDATES)) if longest >= 180 else 7
    step = step or (usual if longest >= 35 else 1)
    return list(range(step, longest + 1, step)) or [max(longest, 1)]


def count_silences(histories: Histories, span: Span, windows: list[int]) -> Silences:
    """Count a shard's silences by length, and the snapshots that each of `windows` would give."""
    customers, days = customers_and_days(histories.keys)
    following, size = next_days(histories.keys), span.days + 2
    ended, known = following <= span.last, days <= span.last
    gaps = np.minimum(np.where(ended, following - days, size), size - 1)
    longest = np.zeros(len(histories.ids), int)
    early = days < span.last - windows[-1]
    np.maximum.at(longest, customers[early], gaps[early])

    def snapshots(window: int) -> int:
        if window > span.longest_window():
            return 0
        dates = span.dates(window, window, default_step(window), span.last - window)
        return int(active_on(histories, dates[dates <= span.last - window], window)[1].sum())

    return Silences(
        np.bincount(longest[longest > 0], minlength=size),
        np.bincount(gaps[ended], minlength=size),
        np.bincount(np.minimum(span.last - days[known & ~ended], size - 1), minlength=size),
        np.array([snapshots(window) for window in windows]),
    )


def merge_silences(results: Iterable[Silences]) -> Silences:
    """Sum the silence counts of several shards."""
    fields = (vars(silences).values() for silences in results)
    return Silences(*(np.sum(counts, axis=0) for counts in zip(*fields, strict=True)))


def default_step(window: int) -> int:
    """Return the default days between snapshots: a quarter of the window, from 1 to 30.

    Closer snapshots would only repeat each other.
    """
    return int(np.clip(window // 4, 1, 30))


def compare_windows(silences: Silences, span: Span, windows: list[int]) -> Windows:
    """Tabulate the candidate windows, and recommend one.

    The recommendation is the shortest window after which at most a third of customers come back, or
    else the longest that the history has room for.

    Raises:
        ChurncastError: If no customer is ever silent for even the shortest window.
    """
    cohort, followed = int(silences.longest.sum()), min(_FOLLOWED_DAYS, span.days - windows[-1])
    # A Kaplan-Meier estimate: a silence that is still open is censored at its length so far.
    at_risk = np.cumsum((silences.ended + silences.open)[::-1])[::-1]
    lasting = 1 - silences.ended / np.maximum(at_risk, 1)
    shares = [float(silences.longest[window + 1 :].sum() / max(cohort, 1)) for window in windows]
    candidates = [
        Candidate(
            window,
            share,
            before - share if before is not None else None,
            float(1 - lasting[window + 1 :][:followed].prod()) if at_risk[window + 1] else None,
            int(snapshots),
        )
        for window, share, before, snapshots in zip(
            windows, shares, [None, *shares], silences.snapshots, strict=False
        )
    ]
    window, reason = _recommended(candidates, span, followed)
    return Windows(candidates, cohort, date_of(span.last - windows[-1]), followed, window, reason)


def _recommended(candidates: list[Candidate], span: Span, followed: int) -> tuple[int, str]:
    # A third each for the lookback, the training outcomes and the test outcomes.
    fitting = [
        candidate for candidate in candidates if candidate.window <= span.days / 3
    ] or candidates[:1]
    observed = [candidate for candidate in fitting if candidate.come_back is not None]
    if not observed:
        raise ChurncastError(
            f"No customer is ever silent for {fitting[0].window} days, so the log shows no churn. "
            "Set a shorter data.transactions.window."
        )
    few_come_back = [
        candidate for candidate in observed if (candidate.come_back or 0) <= _FEW_COME_BACK
    ]
    best = few_come_back[0] if few_come_back else observed[-1]
    fact = f"{best.come_back:.0%} of those silent that long come back within {followed} more days"
    if few_come_back:
        return best.window, f"{fact}, and it is the shortest for which that is a third or less"
    return best.window, f"it is the longest that the history leaves room for, though {fact}"
