"""Training a model on a table in memory."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from churncast.api.frames import attributes_of, event_parts
from churncast.api.model import Model, load
from churncast.evaluation.trained_model import undo_outcome_sampling
from churncast.monitoring.reference import drift_reference_for
from churncore.artifacts.manifest import KERAS_MODEL
from churncore.artifacts.summary import SplitName
from churncore.config import Columns, Settings
from churncore.config.loading import validated
from churncore.console import note
from churncore.errors import ChurncastError, suggestion
from churncore.io.frames import as_part
from churncore.outcomes.observations import Observations, concatenate
from preprocessor.in_memory import prepare
from serving.models.onnx_predictor import OnnxPredictor
from trainer.data.dataset import from_observations
from trainer.export import keras_file_of, to_onnx
from trainer.loop.callbacks import run_to_end
from trainer.stages import train_in_stages

if TYPE_CHECKING:  # Importing it before `trainer` would let TensorFlow print its start-up messages.
    import keras


def fit(
    frame: Any,
    customers: Any = None,
    *,
    events: Mapping[str, Mapping[str, Any]] | None = None,
    warm_start: Model | str | os.PathLike[str] | None = None,
    callbacks: Sequence["keras.callbacks.Callback"] = (),
    **options: Any,
) -> Model:
    """Train a model on a table in memory. No file is read or kept.

    Name the outcome in one of three ways: with `start` and `end`, with `duration` and `event`, or
    for a transaction log with `id` and `time`. Every other usable column is a feature.

    Args:
        frame: A pandas, Polars or Arrow table, with a row for each customer or transaction.
        customers: A table of attributes with a row for each `id`, which is joined on.
        events: Tables of what customers did and when, by name. Each is a dictionary with the table
            as `source`, its column of dates as `time`, and optionally `id`, `where` and `exclude`.
        warm_start: A model, or its folder, to go on training from. Its features, grid and layers
            are kept.
        callbacks: Keras callbacks. They hear of each epoch, with `loss` and `val_loss`.
        **options: Any of the keys below, which docs/config.md describes in full.

    Keyword Args:
        id (str): The column that names the customer. Default: the row's position.
        start (str): The column of start dates.
        end (str): The column of end dates, which is empty for active customers.
        active (str): A column that says who is still active. It is checked against `end`.
        as_of (date | str): The day on which the data was taken. Default: as its dates show.
        observed_from (date | str): The date, or a column of dates, from which ends were recorded.
        scheduled_ends (bool): Whether an end after `as_of` is a certain departure.
        grace (int): The longest gap, in days, between two rows of one spell. Default: 1.
        notice (str): A column that marks those who have cancelled but are still served.
        paid_until (str): The column of the dates on which their service ends.
        cause (str): The column that says why a row ended. Each common cause gets a risk.
        not_churn (list[str]): Causes, such as a pause, after which the customer is still active.
        periods (dict): For a row for each customer and month: `time`, and `amount` or a flag.
        where (str): A SQL condition that rows must meet.
        weight (str): The column that says how many customers a row stands for.
        placeholder_ids (list[str]): Ids that stand for no customer.
        no_date (list[str]): Cells that stand for no date.
        duration (str): The column of times from the start until leaving, or until now.
        event (str): The column that says who has left.
        entry (str): A column of the times from which each customer was observed.
        censor_time (str): A column of the times up to which an end would have been seen.
        unit (str): The unit of the durations, such as `months`.
        time (str): The column of a log's dates.
        amount (str): A log's column of amounts, or a product such as `quantity * price`.
        order (str): The column that groups a log's line items into one transaction.
        window (int): The days without a transaction that count as churn.
        lookback (int): The days that a log's features look back.
        step (int): The days between a log's snapshots.
        features (list[str]): The columns to learn from. Default: every usable one.
        exclude (list[str]): Columns never to learn from.
        categorical (list[str]): Columns of numbers that are really codes.
        left_values (list[str]): Words in the flag's column that mean having left.
        active_values (list[str]): Words there that mean still active.
        date_format (str): Such as `%d/%m/%Y`, where the dates are ambiguous.
        decimal (str): The decimal mark, where the numbers are ambiguous.
        max_bad_share (float): The share of bad rows past which training stops. Default: 0.01.
        horizons (list[float]): The h of `survival_<h>` and `churn_<h>`.
        buckets (list[float]): The edges of the predicted class.
        threshold (float): The survival at which a customer's bucket ends. Default: 0.5.
        intervals (int | list[float]): The model's grid: how many intervals, or their edges.
        split (dict): Shares for `validation` and `test`. Default: every row is trained on.
        model (dict): The network's settings, such as `members` and `hidden`.
        training (dict): The schedule, such as `epochs` and `learning_rate`.
        calibration (dict): `recalibrate`, and `leaver_share` for a table sampled by outcome.
        seed (int): Fixes the split and the training. Default: 0.

    Returns:
        The trained model.

    Raises:
        ChurncastError: The table or the options are wrong. The message says what to change.

    Examples:
        >>> import churncast, pandas as pd
        >>> customers = pd.read_csv("configs/data/durations.csv")
        >>> model = churncast.fit(customers, id="customer_id", duration="tenure", event="churned")
        >>> "plan" in model.features
        True
    """
    described, tables = _split_events(events or {})
    columns, settings = _sections(options | ({"events": described} if events else {}))
    earlier = load(warm_start) if isinstance(warm_start, str | os.PathLike) else warm_start
    attributes = attributes_of(customers, columns)
    summary, splits = prepare(
        as_part(frame),
        columns,
        settings,
        attributes,
        earlier.manifest if earlier else None,
        event_parts(tables),
    )
    for text in (*summary.remarks(), f"{summary.implied()}."):
        note(text)
    fits = train_in_stages(
        summary,
        lambda split: from_observations(splits[split], summary.manifest()),
        settings,
        lambda stage, training: run_to_end(training, callbacks, stage == "refit"),
        earlier.to_keras() if earlier else None,
        side_by_side=not callbacks,
    )
    predictors = [OnnxPredictor(to_onnx(f.fit.network, f.manifest), f.manifest) for f in fits]
    tested, final, manifest = predictors[0], predictors[-1], fits[-1].manifest

    def sample(split: SplitName) -> Observations | None:
        return undo_outcome_sampling(concatenate(splits[split]), manifest) or None

    drift_reference = drift_reference_for(final, tested, summary, sample, manifest.horizons[0])
    manifest = manifest.model_copy(update={"baseline": drift_reference})
    return Model(
        final.with_manifest(manifest), {KERAS_MODEL: keras_file_of(fits[-1].fit.network, manifest)}
    )


def _split_events(
    events: Mapping[str, Mapping[str, Any]],
) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """Separate each table of events from its settings."""
    for name, given in events.items():
        if not (isinstance(given, Mapping) and {"source", "time"} <= given.keys()):
            raise ChurncastError(
                f'fit: give events[{name!r}] as {{"source": table, "time": column}}.'
            )
    described = {
        name: {k: v for k, v in given.items() if k != "source"} for name, given in events.items()
    }
    return described, {name: given["source"] for name, given in events.items()}


def _sections(options: dict[str, Any]) -> tuple[Columns, Settings]:
    """Sort `fit`'s flat keyword options into the config's sections, and validate them."""
    kinds = Columns.kinds()

    def required_keys_given(kind: str) -> int:
        fields = kinds[kind].model_fields
        return sum(field.is_required() for key, field in fields.items() if key in options)

    kind = max(kinds, key=required_keys_given)
    sections: Sequence[Any] = (kinds[kind], Columns, Settings)
    known = [key for section in sections for key in section.model_fields]
    if unknown := options.keys() - known:
        key = next(iter(unknown))
        raise ChurncastError(f"fit: unknown option {key!r} for {kind}. {suggestion(key, known)}")
    outcome, columns, settings = (
        {key: value for key, value in options.items() if key in section.model_fields}
        for section in sections
    )
    if not outcome and not kinds.keys() & columns.keys():
        raise ChurncastError("fit: give duration= and event=, start= and end=, or id= and time=.")
    return (
        validated(Columns, ({kind: outcome} if outcome else {}) | columns, "fit"),
        validated(Settings, {"split": {"validation": 0, "test": 0}} | settings, "fit"),
    )
