"""Detects features recorded at export time, by comparing expected churn with the recent past.

A column that was recorded on the day of the export, such as recent logins, describes what became of
each customer. A model learns that those with no logins leave, finds that today's customers all have
some, and expects far too few of them to go. No single value gives the outcome away, and test scores
share the error. But the churn expected of today's customers no longer matches the churn just seen.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from churncore.arrays import Bools, Floats, Ints, ratio
from churncore.events.snapshots import PURCHASE_DAYS, RECENCY
from churncore.outcomes.observations import Observations
from preprocessor.features.churn_rates import Exposure
from preprocessor.features.leakage import FeatureProblem

_FEWEST_EVENTS, _FEWEST_ACTIVE = 50, 50
_RECENT_DAYS, _RECENT_EVENTS, _MOST_RECENT_SHARE = 90, 300, 0.4
# Thresholds on the size of a RateShift, which is the log of a ratio of expected churn.
_NOTICEABLE, _MATERIAL, _LARGE, _GROSS, _GROSS_WITHOUT_DATES = 0.03, 0.05, 0.2, 0.3, 0.45
_MIN_Z_SCORE = 3.0  # standard errors
_PERIODS = (0.04, 0.12, 0.3, 0.6)  # cumulative shares of the departures, the latest first
# The (instability, disagreement) thresholds, any pair of which is enough evidence. By chance,
# instability passes 11 once in 40 tables, and 18.5 once in 1,000.
_SUFFICIENT = ((11, 2), (18.5, 0), (37, -np.inf))
_MOST_OF_IT = 0.75
_MOST_SUSPECTS = 30


@dataclass(frozen=True)
class RateShift:
    """The log of a ratio of two churn rates (`size`), with its standard error (`error`)."""

    size: float
    error: float

    def exceeds(self, least: float, sign: float) -> bool:
        """Return whether the shift is significant and above `least` in the direction of `sign`."""
        return sign * self.size > max(least, _MIN_Z_SCORE * self.error)


@dataclass(frozen=True)
class RecentHistory:
    """A sample's past churn, by period, and which of its rows are today's customers."""

    exposure: Exposure
    today: Bools
    """A mask of the rows that are active customers on the as-of date."""
    age: Floats
    """How long ago each row's customer started."""
    recent: RateShift | None
    """The latest period's churn as expected without features, relative to that observed.

    It is None if the data has no dates, or the period has no churn.
    """
    periods: list[Exposure]
    """The exposure split into calendar periods, the latest first. It is empty without dates."""

    @classmethod
    def of_customers(cls, sample: Observations) -> RecentHistory:
        """Build the history from a table with a row for each customer."""
        exposure = Exposure.by_tenure(sample)
        if np.isnan(sample.censor_time).any():
            return cls(exposure, sample.active, sample.duration, None, [])
        days_ago = sample.censor_time - sample.duration
        ends = days_ago[sample.event]

        def between(newest: float, oldest: float) -> Exposure:
            since = np.maximum(sample.entry, sample.censor_time - oldest)
            until = np.minimum(sample.duration, sample.censor_time - newest)
            left = sample.event & (days_ago >= newest) & (days_ago < oldest)
            return exposure.during(since, until, left)

        share = min(_RECENT_EVENTS / len(ends), _MOST_RECENT_SHARE)
        recent = between(0, max(_RECENT_DAYS, np.floor(np.quantile(ends, share)) + 1))
        cuts = np.unique([0, *np.quantile(ends, _PERIODS, method="higher"), np.inf])
        periods = [between(*pair) for pair in pairwise(cuts)]
        return cls(exposure, sample.active, sample.duration, _gap(exposure, recent), periods)

    @classmethod
    def of_snapshots(
        cls, sample: Observations, keys: Mapping[str, str], window: float
    ) -> RecentHistory:
        """Build the history from a log's snapshots, banded by recency and number of purchases.

        Args:
            sample: The snapshots.
            keys: Each feature's key, by its name.
            window: The churn window, in days.
        """
        recency, purchases = (
            np.digitize(values, np.quantile(values, [0.25, 0.5, 0.75]), right=True)
            for values in (sample.column(keys[name]) for name in (RECENCY, PURCHASE_DAYS))
        )
        bands, mature = 4 * recency + purchases, sample.censor_time >= window
        churned = mature & ~(sample.event & (sample.duration <= window))
        times = (mature[:, None] & (bands[:, None] == np.arange(16))).astype(np.float32)
        exposure = Exposure(times, bands, churned, np.zeros(0))

        def between(newest: float, oldest: float) -> Exposure:
            inside = (sample.censor_time >= newest * window) & (
                sample.censor_time < oldest * window
            )
            return replace(exposure, times=times * inside[:, None], churned=churned & inside)

        today = sample.censor_time == sample.censor_time.min()
        periods = [between(*pair) for pair in pairwise([1, 1.5, 2.5, 4, np.inf])]
        age = sample.column(keys["days_since_first"])
        return cls(exposure, today, age, _gap(exposure, between(1, 2)), periods)

    @property
    def older(self) -> Bools:
        """A mask of the half of today's customers who started first."""
        return np.asarray(self.today & (self.age >= np.median(self.age[self.today])))

    @property
    def can_be_checked(self) -> bool:
        """Whether there are enough events, and today's customers started at different times."""
        if self.exposure.churned.sum() < _FEWEST_EVENTS or self.today.sum() < _FEWEST_ACTIVE:
            return False
        return len(np.unique(self.exposure.last_band[self.today])) > 2

    def shift(self, factors: Floats, among: Bools) -> RateShift:
        """Measure how per-row rate `factors` change the churn expected of the rows in `among`."""
        bands = self.exposure.last_band[among]
        plain = self.exposure.band_rates(np.ones(len(factors)))[bands]
        rates = self.exposure.band_rates(factors)[bands] * factors[among]
        if not (plain.any() and rates.any()):
            return RateShift(0, np.inf)
        change = rates.sum() / plain.sum()
        error = np.sqrt(((rates - change * plain) ** 2).sum()) / max(rates.sum(), plain.sum())
        return RateShift(float(np.log(change)), float(error))

    def instability(self, factors: Floats) -> float:
        """Return a chi-square statistic for how much the factors' effect differs between periods.

        A legitimate feature predicts last month's churn as well as last year's. One recorded on the
        day of the export does not, since it is closer in time to one than to the other.
        """
        score = np.log(factors)
        moments = np.array([factors, factors * score, factors * score**2], np.float32)
        excess, variance = [], []
        for period in self.periods:
            bands, size = period.last_band[period.churned], period.times.shape[1]
            total, *sums = (moments @ period.times).astype(float)
            mean, square = (np.nan_to_num(ratio(weighted_sum, total)) for weighted_sum in sums)
            events = np.bincount(bands, minlength=size) * (total > 0)
            seen = np.bincount(bands, score[period.churned], size) * (total > 0)
            excess.append(seen - events * mean)
            variance.append(events * (square - mean**2).clip(0))
        # An effect may change with tenure, so periods are compared within each band.
        usual = np.nan_to_num(ratio(np.sum(excess, axis=0), np.sum(variance, axis=0)))
        left_over = (np.array(excess) - usual * np.array(variance)).sum(axis=1)
        return float(np.nansum(ratio(left_over**2, np.sum(variance, axis=1))))


def disagreeing_features(
    history: RecentHistory, features: Mapping[str, Ints], halves: Bools, dated: Collection[str] = ()
) -> dict[str, FeatureProblem]:
    """Find the features that move expected churn away from the recent past.

    Without dates there is no recent past, so only a feature with a very large effect is found.

    Args:
        history: The outcomes of a sample of the training split.
        features: For each feature's name, every row's group of values, from `groups_of`.
        halves: A mask of half of the customers. Factors fitted on one half apply to the other.
        dated: The features that change from row to row. Prices and plans move with the calendar,
            so these are suspects only if their effect on the total is large.

    Returns:
        The problem with each such feature, by name, the worst first.
    """
    if not history.can_be_checked:
        return {}
    sides = [(history.exposure.take(side), side) for side in (halves, ~halves)]

    def factors_of(names: list[str]) -> Floats:
        factors, columns = np.ones(len(halves)), [features[name] for name in names]
        sizes = [groups.max() + 1 for groups in columns]
        for exposure, side in sides:
            tables = exposure.fit([groups[side] for groups in columns], sizes)
            for groups, table in zip(columns, tables, strict=True):
                factors[~side] *= table[groups[~side]]
        return factors

    alone = {name: history.shift(factors_of([name]), history.today) for name in features}
    suspects = sorted(alone, key=lambda name: -abs(alone[name].size))[:_MOST_SUSPECTS]
    least = {name: _LARGE if name in dated else _NOTICEABLE for name in suspects}
    suspects = [name for name in suspects if abs(alone[name].size) > least[name]]
    if (recent := history.recent) is None:
        among_older = {name: history.shift(factors_of([name]), history.older) for name in suspects}
        return {
            name: _export_time_problem(alone[name], certain=shift.exceeds(_GROSS_WITHOUT_DATES, -1))
            for name, shift in among_older.items()
            if shift.exceeds(_GROSS, -1)
        }
    found: dict[str, FeatureProblem] = {}
    # Legitimate features may each move the total and cancel out, so they are judged together.
    while suspects:
        sign = _direction_of_bias(history, recent, factors_of(suspects))
        worst = max(suspects, key=lambda name: sign * alone[name].size)
        if not alone[worst].exceeds(_NOTICEABLE, sign):
            break
        suspects.remove(worst)
        found[worst] = _export_time_problem(alone[worst], certain=True)
    return found


def _export_time_problem(shift: RateShift, certain: bool) -> FeatureProblem:
    return FeatureProblem(
        f"it seems to have been recorded at the time of the export, and so to describe who has "
        f"left. With it, a model expects {np.exp(shift.size):.2f} times as much churn among "
        "today's customers, and the past does not support that. Give its value as it stood at the "
        "start, or dated snapshots",
        certain,
    )


def _direction_of_bias(history: RecentHistory, recent: RateShift, factors: Floats) -> float:
    """Return -1 if the factors wrongly lower expected churn, 1 if they wrongly raise it, or 0.

    A legitimate feature moves the total too, where new customers are unlike the old ones. Then the
    recent past agrees with it, unless churn has also moved for everyone. So more evidence is
    required: that the total moves among long-standing customers too, or that the effect is
    unstable.
    """
    everyone, older = (history.shift(factors, among) for among in (history.today, history.older))
    sign = float(np.sign(everyone.size))
    if not everyone.exceeds(_MATERIAL, sign):
        return 0
    # The log-likelihood ratio by which the recent past favours the model without these factors.
    disagreement = ((recent.size + everyone.size) ** 2 - recent.size**2) / (2 * recent.error**2)
    instability = history.instability(factors)
    if sign * older.size > _NOTICEABLE:
        for least_instability, least_disagreement in _SUFFICIENT:
            if instability > least_instability and disagreement > least_disagreement:
                return sign
    is_general = older.exceeds(min(_GROSS, _MOST_OF_IT * abs(everyone.size)), sign)
    return sign if is_general and disagreement > _MIN_Z_SCORE**2 / 2 else 0


def _gap(whole: Exposure, recent: Exposure) -> RateShift | None:
    """Compare the churn that the `whole` history predicts for `recent` with that observed."""
    expected = recent.times.sum(axis=0) @ whole.band_rates(np.ones(len(whole.churned)))
    seen = int(recent.churned.sum())
    return RateShift(float(np.log(expected / seen)), seen**-0.5) if expected and seen else None
