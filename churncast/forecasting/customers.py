"""Scoring today's customers for a forecast: their monthly survival, lifetime and segments."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncast.evaluation.segments import Segments, segment_codes
from churncast.forecasting.history import customer_keys
from churncast.forecasting.months import Months
from churncore.arrays import Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.config import Forecast
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.feature_sources.inputs import Input
from churncore.io.tables.parts import Rows
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import from_now
from churncore.outcomes.schema import ID
from churncore.parsing.ids import id_text
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import as_category
from churncore.survival.curves import Remaining
from churncore.survival.predictor import Predictor, curves_of
from serving.inputs.observations import over_rows
from serving.predictions import ScoringLog, merge_scoring_logs, score_rows


@dataclass(frozen=True)
class Customers:
    """Today's active customers. The last axis of each array is the customers."""

    ids: pa.ChunkedArray
    keys: Floats
    weight: Floats
    within_the_data: Floats
    """For how much longer training has seen customers as far along their curve."""
    lifetimes: Floats
    """In months, shape (3, customers): plain, discounted, and discounted within the data."""
    staying: Floats
    """Shape (1 + changes, months + 1, customers): as they are, and with changed features."""
    segments: Ints
    """Indices into each segment's values, shape (segments, customers)."""


def score_customers(
    table: Input,
    predictor: Predictor,
    months: Months,
    settings: Forecast,
    discount: float,
    segments: Segments,
) -> Customers:
    """Score an input's active customers.

    Args:
        table: The opened input.
        predictor: The model.
        months: The forecast's months.
        settings: They give the limit of a lifetime, and the scenarios that change features.
        discount: The continuous rate for a month by which the discounted lifetime shrinks.
        segments: The features to break totals down by, with their values.
    """
    manifest, limit = predictor.manifest, settings.value_months * months.length
    changes = [one.features for one in settings.scenarios.values() if one.features]

    def score(rows: Rows) -> tuple[pa.Array, list[np.ndarray], ScoringLog]:
        scored, rejected = score_rows(rows, table, predictor, active_only=True)
        active = scored.observations.where(scored.is_active)
        remaining = from_now(scored.active_curves, active, manifest)
        changed = (curves_of(predictor, with_values(active, one, manifest)) for one in changes)
        outlooks = [remaining, *(from_now(curves, active, manifest) for curves in changed)]
        within = (longest_known(manifest) - active.duration).clip(0)
        rate = discount / months.length
        spans = (limit, 0), (limit, rate), (np.minimum(within, limit), rate)
        arrays = [
            customer_keys(id_text(active.batch[ID])),
            active.weight,
            within,
            np.array([remaining.lifetime(*span) for span in spans], np.float32) / months.length,
            np.array([monthly_survival(one, months.times) for one in outlooks]),
            segment_codes(active, segments),
        ]
        return active.batch[ID], arrays, rejected

    results = list(over_rows(table, score))
    if not any(len(ids) for ids, _, _ in results):
        raise ChurncastError(f"{table.first_part.file} has no active customer that can be scored.")
    ids, arrays, logs = zip(*results, strict=True)
    if (rejected := merge_scoring_logs(logs).unscored).examples:
        note("\n".join(["Some rows cannot be scored, and are in no total.", *rejected.explained()]))
    return Customers(
        pa.chunked_array(ids), *(np.concatenate(own, -1) for own in zip(*arrays, strict=True))
    )


def longest_known(manifest: Manifest) -> float:
    """Return how far along a curve the training data reaches."""
    return min(manifest.observed[1], manifest.intervals[-1])


def monthly_survival(remaining: Remaining, times: Floats) -> Floats:
    """Return the probability of staying until each time, shape (times, customers)."""
    return np.array([np.exp(remaining.log_survival(time)) for time in times], np.float32)


def with_values(
    customers: Observations, values: dict[str, str], manifest: Manifest
) -> Observations:
    """Give all customers the same value of some features."""
    columns = {}
    for feature in manifest.table.features:
        if feature.name in values:
            cells = pa.repeat(values[feature.name], len(customers))
            is_number = feature.kind == "number"
            columns[feature.key] = (
                parse_numbers(cells, ".").values.astype(np.float32)
                if is_number
                else as_category(cells)
            )
    return customers.replaced(**columns)
