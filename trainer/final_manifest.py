"""Adding a training's results to the manifest: losses, recalibration, calendar level, renewals."""

from datetime import date
from math import ceil

import numpy as np
import tensorflow as tf

from churncore.artifacts.manifest import Manifest
from churncore.calendar_time.counts import count_by_period
from churncore.calendar_time.fitting import fit_calendar_level
from churncore.calendar_time.level import CalendarLevel
from churncore.config import Learning
from churncore.parsing.units import DAYS_IN, days_in
from churncore.survival.curves import Curves
from churncore.survival.cycle_search import find_cycle
from churncore.survival.recalibration import Recalibration, recalibration_for
from trainer.data.dataset import unpacked
from trainer.data.outcome_sample import OutcomeSample
from trainer.loop.fit import Fit
from trainer.models.curves import rates, recalibrated

_MOST_ROWS = 32_768


def with_training_results(
    manifest: Manifest, fit: Fit, learning: Learning, trained_until: date | None
) -> Manifest:
    """Return the manifest with the losses, and any recalibration, calendar level and renewals.

    Args:
        manifest: The manifest that the training started from.
        fit: The finished training, with its training and validation splits.
        learning: Says whether to look for a recalibration.
        trained_until: The last day of those splits' outcomes, or None without dates.
    """
    added: dict[str, object] = {
        "losses": [(epoch.loss, epoch.held_out_loss) for epoch in fit.history]
    }
    by_cause = fit.data[0].cause_sums.sum(axis=1) + 1e-9
    added["cause_events"] = [ceil(n / by_cause.sum() * (manifest.events or 0)) for n in by_cause]
    if learning.calibration.recalibrate and fit.data[1].rows:
        added["recalibration"] = _recalibration(fit)
    manifest = manifest.model_copy(update=added)
    samples = [data.sample for data in fit.data if data.sample is not None]
    if not (samples and manifest.table.churn.event_is_departure):
        return manifest
    # Each split is thinned by itself, which changes the mix of customers in no period.
    sample = OutcomeSample.joined(samples)
    rows, unit = sample.observations(manifest.weights), manifest.table.columns.unit
    has_tenures = len(rows) and manifest.table.churn.curves_count_tenure
    added = {
        "calendar": _calendar_level(manifest, fit, sample, trained_until),
        "renewals": find_cycle(rows, manifest.intervals, unit) if has_tenures else None,
    }
    return manifest.model_copy(update=added)


def _recalibration(fit: Fit) -> Recalibration | None:
    """Fit a recalibration on a sample of the validation split. Returns None if none is needed."""
    validation = fit.data[1].chunks[0]
    size = min(validation.rows, _MOST_ROWS)  # They are in a random order.
    numbers, codes, labels, customers, _ = (
        tensor.numpy()[:size] for tensor in validation.tensors()
    )
    return recalibration_for(
        rates(fit.log_survival(numbers, codes)).numpy().T.astype(float),
        tf.concat(unpacked(labels), 0).numpy().T,
        customers,
    )


def _calendar_level(
    manifest: Manifest, fit: Fit, sample: OutcomeSample, as_of: date | None
) -> CalendarLevel | None:
    """Fit the calendar level on a sample. Returns None if its rows have no place in time."""
    rows = sample.observations(manifest.weights)
    if not len(rows) or np.isnan(rows.censor_time).any():
        return None
    logs = recalibrated(fit.log_survival(sample.numbers, sample.codes), manifest.recalibration)
    curves = Curves.on_grid(manifest.intervals, np.asarray(logs))
    counts = count_by_period(rows, sample.customers, curves, manifest.table.columns.unit)
    days = days_in(manifest.table.columns.unit)
    year = DAYS_IN["year"] / days if as_of and days else None
    return fit_calendar_level(counts, as_of, year) if counts else None
