"""How long customers stay silent, and which length of silence is best called churn."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np

from churncore.arrays import Ints
from churncore.errors import ChurncastError
from churncore.transactions.calendar import Span
from churncore.transactions.histories import Histories, customers_and_days, next_days
from churncore.transactions.snapshots import active_on
from churncore.values.dates import date_of

_SOURCE_LONGEST, _MOST_CANDIDATES = 360, 24
_FOLLOWED_DAYS = 180
_FEW_COME_BACK = 1 / 3


@dataclass(frozen=True)
class Silences:
    """Counts by a silence's length in days. Those of a log's shards add up."""

    longest: Ints
    """Customers of the cohort by their longest silence; one that has not ended is the last."""
    ended: Ints
    open: Ints
    snapshots: Ints
    """For each candidate window."""


@dataclass(frozen=True)
class Candidate:
    """A row of the window table. Shares are from 0 to 1."""

    window: int
    churned: float
    """The share of the cohort that has had a longer silence."""
    decrease: float | None
    come_back: float | None
    """The share of silences this long that end within `Windows.followed` more days."""
    snapshots: int
    """Those whose whole window is in the log; 0 if it is too short to train and test."""


@dataclass(frozen=True)
class Windows:
    """The candidate windows, and the one that is recommended."""

    candidates: list[Candidate]
    cohort: int
    cohort_before: date
    followed: int
    window: int
    reason: str


def candidate_windows(span: Span, longest: int | None = None, step: int | None = None) -> list[int]:
    """Round numbers of days, up to two thirds of the history unless `longest` is given."""
    if longest and longest >= span.days:
        raise ChurncastError(f"The log covers {span.days} days, so --longest must be less.")
    longest = longest or max(min(_SOURCE_LONGEST, 2 * span.days // 3), span.days // 3)
    usual = 30 * -(-longest // (30 * _MOST_CANDIDATES)) if longest >= 180 else 7
    step = step or (usual if longest >= 35 else 1)
    return list(range(step, longest + 1, step)) or [max(longest, 1)]


def count_silences(histories: Histories, span: Span, windows: list[int]) -> Silences:
    """Count the silences of some customers."""
    customers, days = customers_and_days(histories.keys)
    following, size = next_days(histories.keys), span.days + 2
    ended, known = following <= span.last, days <= span.last
    gaps = np.minimum(np.where(ended, following - days, size), size - 1)
    longest = np.zeros(len(histories.ids), int)
    early = days < span.last - windows[-1]
    np.maximum.at(longest, customers[early], gaps[early])

    def snapshots(window: int) -> int:
        dates = span.dates(window, window, default_step(window), span.last - window)
        return int(active_on(histories, dates[dates <= span.last - window], window)[1].sum())

    return Silences(
        np.bincount(longest[longest > 0], minlength=size),
        np.bincount(gaps[ended], minlength=size),
        np.bincount(np.minimum(span.last - days[known & ~ended], size - 1), minlength=size),
        np.array([snapshots(window) * (window <= span.longest_window()) for window in windows]),
    )


def merge_silences(some: Iterable[Silences]) -> Silences:
    """The silences of all these customers."""
    fields = (vars(one).values() for one in some)
    return Silences(*(np.sum(counts, axis=0) for counts in zip(*fields, strict=True)))


def default_step(window: int) -> int:
    """The days between snapshots. Closer ones would only repeat each other."""
    return int(np.clip(window // 4, 1, 30))


def compare_windows(silences: Silences, span: Span, windows: list[int]) -> Windows:
    """The window table, and the shortest window after which few come back."""
    cohort, followed = int(silences.longest.sum()), min(_FOLLOWED_DAYS, span.days - windows[-1])
    # This is Kaplan-Meier's curve, so a silence that is still open counts for as long as it is
    # seen.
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
    room = [one for one in candidates if one.window <= span.days / 3] or candidates[:1]
    seen = [one for one in room if one.come_back is not None]
    if not seen:
        raise ChurncastError(
            f"No customer is ever silent for {room[0].window} days, so the log shows no churn. "
            "Set a shorter data.transactions.window."
        )
    few = [one for one in seen if (one.come_back or 0) <= _FEW_COME_BACK]
    best = few[0] if few else seen[-1]
    fact = f"{best.come_back:.0%} of those silent that long come back within {followed} more days"
    if few:
        return best.window, f"{fact}, and it is the shortest for which that is a third or less"
    return best.window, f"it is the longest that the history leaves room for, though {fact}"
