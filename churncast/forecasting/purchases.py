"""For a transaction log: each active customer's expected purchases and spend.

The network gives only the time to the next purchase. So a Poisson regression on the log's own past
turns its curve, with the customer's history, into the purchase days of each later step of time.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncast.evaluation.segments import Segments, segment_codes
from churncast.forecasting.history import customer_keys
from churncast.forecasting.values import Values
from churncast.opening import opened
from churncore.arrays import Floats, Ints, ratio
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.events.snapshots import FIRST_PURCHASE, PURCHASE_DAYS, RECENCY, SPEND_EVER
from churncore.feature_sources.inputs import Input, Source
from churncore.io.tables.parts import Rows
from churncore.outcomes.observations import Observations, concatenate
from churncore.outcomes.schema import ID
from churncore.parsing.units import DAYS_IN
from churncore.survival.predictor import Predictor, curves_of
from serving.inputs.observations import observe_rows, over_rows

_STEPS_BACK, _LONGEST_STEP, _MOST_PAIRS, _FEWEST_PURCHASES = 24, 30, 300_000, 30
_PURCHASES_OF_PRIOR = np.array([0.1, 0.25, 0.5, 1, 2, 4, 8, 32])
_SAMPLED_AT_A_STEP = 5000
_NETWORK_INPUTS = 3  # The last columns of `_Snapshots.inputs`.
_COUNTS = PURCHASE_DAYS, FIRST_PURCHASE, RECENCY, SPEND_EVER


@dataclass(frozen=True)
class _Snapshots:
    """Active customers on past dates and today. Each array has the snapshots as its first axis."""

    rows: Observations
    hazards: Floats
    """The network's cumulative hazard of a purchase within a step, and within the window."""

    def counts(self, name: str) -> Floats:
        return self.rows.column(f"_{name}")

    def inputs(self, rows: Ints, days: Ints | int) -> Floats:
        """The regression's inputs for the step that ends so many days after each snapshot."""
        purchases, age, silence = (self.counts(name)[rows] for name in _COUNTS[:3])
        logs = np.log(self.hazards[rows] + 1e-4).T
        ahead = np.log(np.broadcast_to(days, len(rows)) / _LONGEST_STEP)
        history = np.log(purchases), purchases > 1, np.log(age + 30), np.log(silence + 7)
        return np.column_stack([*history, np.log(age + days), ahead, *logs, ahead * logs[1]])


def expected_purchases(
    source: Source, request: Request, predictor: Predictor, months: int, segments: Segments
) -> tuple[Values, Input]:
    """Forecast the purchase days and the spend of a log's active customers.

    Returns:
        The values over `months`, and the opened input, for its as-of date and its notes.
    """
    from sklearn.linear_model import PoissonRegressor

    schema = predictor.manifest.table
    assert schema.transactions is not None
    # With snapshots no further apart than the lookback, every purchase shows in the next one.
    step = min(schema.transactions.lookback or _LONGEST_STEP, _LONGEST_STEP)
    with opened(source, schema, request, list(range(0, step * _STEPS_BACK + 1, step))) as table:
        past = _read(table, predictor, step)
    back, customers = (past.rows.censor_time // step).astype(int), past.rows.column("_key")
    is_sampled = customers < _share_sampled(table)
    rows, ahead, (purchases, spend) = _pairs(past, np.flatnonzero(is_sampled), back)
    if purchases.sum() < _FEWEST_PURCHASES:
        raise ChurncastError(
            f"{table.first_part.file} has too few repeat purchases to forecast from."
        )
    # The network has seen the past's outcomes and not today's, so a regression trusts it too much.
    # That one is therefore averaged with a second, on the histories alone.
    inputs = past.inputs(rows, ahead * step)
    full, plain = (
        PoissonRegressor(alpha=1e-4, solver="newton-cholesky").fit(columns, purchases)
        for columns in (inputs, inputs[:, :-_NETWORK_INPUTS])
    )

    today, days = np.flatnonzero(back == 0), months * DAYS_IN["month"]
    expected = np.zeros((2, len(today)))
    for number in range(1, int(np.ceil(days / step)) + 1):
        share = min(days / step - number + 1, 1)
        inputs = past.inputs(today, number * step)
        both = full.predict(inputs) + plain.predict(inputs[:, :-_NETWORK_INPUTS])
        expected[int(number > ahead.max())] += share * both / 2
    total, active = expected.sum(axis=0), past.rows.take(today)
    amounts = _amounts(past, rows, purchases, spend)[today] if spend.any() else None
    values = Values(
        months,
        pa.chunked_array([active.batch[ID]]),
        np.ones(len(today)),
        segment_codes(active, segments),
        np.nan_to_num(ratio(expected[1], total)),
        None if amounts is None else total * amounts,
        purchases=total,
    )
    return values, table


def _share_sampled(table: Input) -> float:
    return _SAMPLED_AT_A_STEP * _STEPS_BACK / max(table.profile.rows, 1)


def _read(table: Input, predictor: Predictor, step: int) -> _Snapshots:
    """Score today's snapshots, and the past ones of a sample of the customers."""
    names = [name for name in _COUNTS if table.first_part.find(name)]

    def score(rows: Rows) -> tuple[Observations, Floats]:
        found, rejected = observe_rows(rows, table, labelled=True)
        keys, counts = (
            customer_keys(found.batch[ID]),
            {f"_{name}": rows.cells[name] for name in names},
        )
        found = found.replaced(**{f"_{SPEND_EVER}": np.zeros(len(rows))} | counts, _key=keys)
        found = found.where(
            rejected.usable & ((keys < _share_sampled(table)) | (found.censor_time == 0))
        )
        curves = curves_of(predictor, found)
        return found, -np.transpose(curves.log_survival_at([step, *table.schema.windows]))

    rows, hazards = zip(*over_rows(table, score, names), strict=True)
    return _Snapshots(concatenate(list(rows)), np.vstack(hazards))


def _pairs(past: _Snapshots, rows: Ints, back: Ints) -> tuple[Ints, Ints, Floats]:
    """Pair snapshots with each later step, and count what their customers bought in it.

    Returns:
        Each pair's snapshot, its number of steps ahead, and its purchase days and spend.
    """
    people = np.zeros(len(back), int)
    people[rows] = np.unique(past.rows.column("_key")[rows], return_inverse=True)[1]
    totals = np.zeros((2, people.max() + 1, _STEPS_BACK + 1))
    totals[:, people[rows], back[rows]] = [
        past.counts(name)[rows] for name in (PURCHASE_DAYS, SPEND_EVER)
    ]
    totals = np.maximum.accumulate(totals[..., ::-1], axis=-1)[..., ::-1]
    paired = np.repeat(rows, back[rows])
    ahead = np.arange(len(paired)) - np.repeat(np.cumsum(back[rows]) - back[rows], back[rows]) + 1
    kept = np.random.default_rng(0).random(len(paired)) * len(paired) < _MOST_PAIRS
    paired, ahead = paired[kept], ahead[kept]
    end = back[paired] - ahead
    return paired, ahead, totals[:, people[paired], end] - totals[:, people[paired], end + 1]


def _amounts(past: _Snapshots, rows: Ints, purchases: Floats, spend: Floats) -> Floats:
    """Expect each customer's mean amount, pulled towards everyone's as the past bears out."""
    count, total, mean = (
        past.counts(PURCHASE_DAYS),
        past.counts(SPEND_EVER),
        spend.sum() / purchases.sum(),
    )

    def scaled(prior: float) -> Floats:
        amounts = (total + prior * mean) / (count + prior)
        return np.asarray(amounts * spend.sum() / (purchases @ amounts[rows]))

    return max(map(scaled, _PURCHASES_OF_PRIOR), key=lambda amounts: spend @ np.log(amounts[rows]))
