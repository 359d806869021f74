"""Detects useless features, and features that leak the outcome."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats, Ints, ranks
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Feature
from preprocessor.features.churn_rates import halves_of

_EXCEPTIONS = 0.005
# For each outcome, the tests to try in order: the share of its rows that a feature's values must
# identify, the rate of exceptions allowed, and whether passing is a certain leak or a warning.
_PICKING_OUT = {
    "left": ((0.5, _EXCEPTIONS, True), (0.5, 0.1, False), (0.15, 0, False)),
    "stayed": ((0.5, _EXCEPTIONS, True), (0.5, 0.02, False)),
}
# Pairs of rank correlations: above the first is a certain leak, and above the second a warning.
_AMONG_THE_ACTIVE, _AMONG_ALL, _WITH_HINDSIGHT = (0.8, 0.75), (0.95, 0.9), (0.9, 0.8)
_BY_CHANCE = 1e-4
_FEWEST_ROWS = 20
_ENOUGH_ROWS, _ENOUGH_EVENTS = 20_000, 2_000
_BINS = 32


@dataclass(frozen=True)
class FeatureProblem:
    """What is wrong with a feature."""

    reason: str
    """A clause for the user, such as "it has one value"."""
    certain: bool = True
    """Whether the evidence justifies dropping the feature. If not, it only gets a warning."""
    gives_outcome_away: bool = False
    """Whether the problem is that the feature's values identify the outcome."""
    picks_leavers: bool = False
    """Whether they identify those who left, and not those who stayed."""

    def warning(self, name: str) -> str:
        """Tell the user what to check about a feature that is kept all the same."""
        return (
            f"{name!r} is used, but check it: {self.reason}. If it is filled in or changed after "
            "the fact, the model will look better than it is. Then list it under `exclude`."
        )


def enough_rows(outcome: Bools, id_hashes: Floats) -> Bools:
    """Return a mask of the rows with the lowest id hashes, enough of them to screen features on.

    A few thousand leavers are enough, and a table may have very many columns to screen.
    """
    share = max(_ENOUGH_ROWS / len(outcome), _ENOUGH_EVENTS / max(float(outcome.sum()), 1))
    return np.asarray(id_hashes <= np.quantile(id_hashes, min(share, 1)))


class LeakageScreen:
    """Checks features for leakage against the outcomes of a sample of the training split.

    Args:
        sample: The rows, with their features.
        outcome: The yes-or-no outcome that no feature should reveal, shape (rows,).
        id_hashes: Each row's id hash, which is used to subsample and halve the customers.
        clocks: Quantities that no feature should closely follow, by the name that messages give
            them. The default is tenure and, with late entry, the time since entry.
        verbs: How messages describe a true and a false outcome.
    """

    def __init__(
        self,
        sample: Observations,
        outcome: Bools,
        id_hashes: Floats,
        clocks: Mapping[str, Floats] | None = None,
        verbs: tuple[str, str] = ("left", "stayed"),
    ) -> None:
        self._verbs = dict(zip(_PICKING_OUT, verbs, strict=True))
        enough = enough_rows(outcome, id_hashes)
        self._sample = sample = sample.where(enough)
        self._event = outcome[enough]
        # Values are picked on half of the customers and judged on the rest, or else any column
        # with enough distinct values would seem to tell everything.
        self._half = halves_of(id_hashes[enough])
        if clocks is not None:
            self._clocked, self._correlations = np.ones(len(sample), bool), _WITH_HINDSIGHT
            self._clocks = {name: ranks(times[enough]) for name, times in clocks.items()}
            return
        # A leaver's duration also reflects their risk, so active customers show best which
        # features merely grow with time. With too few of them, all rows are used, and only a near
        # copy of the duration can be detected.
        few_active = (~self._event).sum() < _FEWEST_ROWS
        self._clocked = few_active | ~self._event
        self._correlations = _AMONG_ALL if few_active else _AMONG_THE_ACTIVE
        clocks = {"tenure": sample.duration}
        if sample.entry.any():
            clocks["time since entry"] = sample.duration - sample.entry
        self._clocks = {name: ranks(times[self._clocked]) for name, times in clocks.items()}

    def judge(self, feature: Feature) -> FeatureProblem | None:
        """Return the most serious problem with a feature, or None if it has none."""
        groups = groups_of(self._sample, feature, _BINS)
        if feature.kind == "number":
            values = self._sample.column(feature.key)
            useless = _useless_number(values)
        else:
            coded = self._sample.batch[feature.key]
            filled = np.asarray(pc.not_equal(coded.dictionary, ""))[coded.indices.to_numpy()]
            values, useless = None, _useless_category(groups, filled)
        size = int(groups.max()) + 1
        cells = (2 * self._event + self._half) * size + groups
        stayed, left = np.bincount(cells, minlength=4 * size).reshape(2, 2, size)
        problems = [
            self._picks_out(left, stayed, "left"),
            self._picks_out(stayed, left, "stayed"),
            useless,
            *(self._follows(clock, values, groups) for clock in self._clocks),
        ]
        return max(filter(None, problems), key=lambda problem: problem.certain, default=None)

    def _picks_out(self, inside: Ints, outside: Ints, verb: str) -> FeatureProblem | None:
        """Return a problem if some of a feature's values occur almost only with one outcome.

        Args:
            inside: The rows with that outcome, counted by half and by group, shape (2, groups).
            outside: The same for the other rows.
            verb: The outcome, as a key of `_PICKING_OUT`.
        """
        targets, others = int(inside.sum()), int(outside.sum())
        if not (targets and others):
            return None
        share = targets / (targets + others)
        for least, allowed, certain in _PICKING_OUT[verb]:
            # Each class weighs the same, so a value must be pure even where leaving is rare.
            pure = outside * max(share / (1 - share), 1) < max(2 * allowed, 0.04) * inside
            picked = pure[::-1]  # Each half is judged by the other's pure values.
            hits, misses = inside[picked].sum(), outside[picked].sum()
            found, rate = hits / targets, misses / min(targets, others)
            by_chance = max((1 - found) ** others, share ** (hits + misses))
            if found > least and rate <= allowed and by_chance < _BY_CHANCE:
                ending = "almost nobody else" if allowed <= _EXCEPTIONS else "few others"
                who = f"{found:.0%} of those who {self._verbs[verb]}"
                return FeatureProblem(
                    f"its values pick out {who}, and {ending}, as if they were recorded afterwards",
                    certain,
                    True,
                    verb == "left",
                )
        return None

    def _follows(self, clock: str, values: Floats | None, groups: Ints) -> FeatureProblem | None:
        """Return a problem if a feature has a high rank correlation with the named clock.

        A categorical feature has no `values`, so each category is ranked by its mean clock rank in
        the other half of the customers.
        """
        times, active = self._clocks[clock], self._clocked
        if values is None:
            groups, half = groups[active], self._half[active]
            order = np.full(len(times), np.nan)
            for side in (half, ~half):
                size = groups.max(initial=0) + 1
                counts = np.bincount(groups[side], minlength=size)
                sums = np.bincount(groups[side], times[side], size)
                order[~side] = (sums / np.where(counts, counts, np.nan))[groups[~side]]
        else:
            order = values[active]
        known = ~np.isnan(order)
        if known.sum() < _FEWEST_ROWS or not np.ptp(order[known]) or not np.ptp(times[known]):
            return None
        times = times if known.all() else ranks(times[known])
        correlation = np.corrcoef(ranks(order[known]), times)[0, 1]
        # Means from opposite halves mirror each other, so only a number can follow in reverse.
        strength = correlation if values is None else abs(correlation)
        leak, near_miss = self._correlations
        if strength <= near_miss:
            return None
        reason = (
            f"it follows {clock} (rank correlation {correlation:.2f}), which hints at the outcome"
        )
        return FeatureProblem(reason, strength > leak)


def _useless_number(values: Floats) -> FeatureProblem | None:
    known = values[~np.isnan(values)]
    if not len(known):
        return FeatureProblem("it is empty")
    if len(known) == len(values) and not np.ptp(known):
        return FeatureProblem("it has one value")
    if len(known) == len(values) >= _FEWEST_ROWS and (known == np.round(known)).all():
        # By chance, this many whole numbers in this range would repeat many times.
        crowded = len(known) ** 2 > 20 * np.ptp(known)
        if crowded and len(np.unique(known)) == len(known):
            return FeatureProblem("it is an id or a row number")
    return None


def _useless_category(groups: Ints, is_filled: Bools) -> FeatureProblem | None:
    if not np.ptp(groups):
        return FeatureProblem("it has one value")
    filled = np.bincount(groups[is_filled])
    if filled.sum() >= _FEWEST_ROWS and (filled == 1).sum() > 0.8 * filled.sum():
        return FeatureProblem("nearly every row has a value of its own, like an id or free text")
    return None


def groups_of(sample: Observations, feature: Feature, bins: int) -> Ints:
    """Assign each row to a group of similar values of a feature.

    A categorical feature's groups are its values, ignoring case. A numeric feature's are about
    `bins` quantile bins at most, plus a group for each value at a bin's edge and one for missing
    values.

    Returns:
        Group indices from 0, shape (rows,).
    """
    if feature.kind == "category":
        coded = sample.batch[feature.key]
        spellings = pc.utf8_lower(coded.dictionary).dictionary_encode()
        return np.asarray(spellings.indices.to_numpy()[coded.indices.to_numpy()])
    values = sample.column(feature.key)
    known = np.sort(values[~np.isnan(values)])
    count = int(np.clip(len(known) // 20, 2, bins))
    edges = np.unique(known[:: max(len(known) // count, 1)])
    places = np.searchsorted(edges, values)
    at_edge = np.append(edges, np.nan)[places] == values
    return np.where(np.isnan(values), 2 * len(edges) + 1, 2 * places + at_edge)
