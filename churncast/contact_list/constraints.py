"""Turning the config's `decision.effects`, `max_fpr` and `caps` into arrays and limits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.contact_list.prospects import Prospects
from churncast.decisions.rules import point_under
from churncast.decisions.targeting import Limit
from churncast.evaluation.horizon_labels import Cohort
from churncast.evaluation.horizon_scores import can_be_judged
from churncast.evaluation.segments import codes_among
from churncast.evaluation.trained_model import TrainedModel
from churncast.promotions.uplift.model import is_promotion_model
from churncast.promotions.uplift.model import load as load_promotion_model
from churncore.arrays import Floats
from churncore.artifacts.summary import read_summary
from churncore.config import Config
from churncore.config.request import Request
from churncore.console import note
from churncore.errors import ChurncastError, suggestion
from churncore.io import storage
from churncore.io.tables.join import Lookup
from churncore.io.tables.parts import MemoryPart
from churncore.io.tables.reading import open_source
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.numbers import parse_numbers
from churncore.survival.predictor import curves_of


def effects_of(
    path: str, prospects: Prospects, schema: Schema, horizon: float, project: str | None
) -> Floats:
    """Get the change in each customer's probability of staying that a contact causes.

    Args:
        path: A promotion model's folder, or a table with the id and an `effect` column.
        prospects: The active customers.
        schema: The churn model's schema.
        horizon: The decision's horizon. A note is printed if a promotion model has another.
        project: The Google Cloud project, for a table in BigQuery.

    Returns:
        Effects from -1 to 1, shape (customers,), with NaN where there is none.

    Raises:
        ChurncastError: An effect is not a number from -1 to 1.
    """
    if is_promotion_model(path):
        keys, names = [f.key for f in schema.features], [f.name for f in schema.features]
        batches = (customers.batch.select(keys) for customers in prospects.batches())
        table = pa.Table.from_batches(batches).rename_columns(names)
        part = MemoryPart("The churn model's table of features", table.schema, table)
        model = load_promotion_model(path)
        if (effect_horizon := model.response.horizon) != horizon:
            measured = (
                f"on staying for {effect_horizon:g}" if effect_horizon else "on a plain outcome"
            )
            note(
                f"The effects were measured {measured}, and are taken as effects on "
                f"churn_{horizon:g}."
            )
        column = model.table([part], Request())["effect"].combine_chunks()
    else:
        effects = Lookup(open_source(path, project), schema.columns.id or ID)
        effects.count_missing(prospects.customers.batch[ID])
        column = effects.rows_of(prospects.customers.batch[ID])[effects.parts[0].require("effect")]
    parsed = parse_numbers(column, ".")
    if parsed.unreadable.any() or (np.abs(parsed.values) > 1).any():
        raise ChurncastError(
            f"{path}: each 'effect' must be a change in the chance of staying, "
            "from -1 to 1. Measure it on an outcome that is 1 for those who stayed."
        )
    return parsed.values


def least_risk(config: Config, horizon: float, cap: float) -> float:
    """Turn `max_fpr` into a minimum risk score, using the validation split.

    Args:
        config: The job's config, whose output folder holds the model and its records.
        horizon: The horizon of the risk.
        cap: The highest false-positive rate allowed.

    Returns:
        The lowest risk that may be contacted. It is infinite if no threshold keeps to the cap.

    Raises:
        ChurncastError: The validation split has too few leavers or stayers at this horizon.
    """
    trained = TrainedModel.within(config.output, read_summary(storage.join(config.output, "data")))
    schema = trained.manifest.table
    if validation := trained.sample("validation"):
        # The threshold is for today's risks, so the past is scored at today's level.
        examples = Cohort.of(validation, schema).cases(horizon).at_one_level(today=True)
        curves = curves_of(trained.predictor, validation)
        if can_be_judged(scores := examples.scored(examples.risk(curves, trained.manifest))):
            point = point_under(scores, cap)
            if not point.feasible:
                note(
                    f"No threshold keeps to a false-positive rate of {cap:g}, so nobody is "
                    "contacted."
                )
            return point.threshold
    raise ChurncastError(
        "decision.max_fpr is set on the validation split, which has too few outcomes at "
        f"{horizon:g}. Raise split.validation, or choose another horizon."
    )


def cap_limit(name: str, column: pa.DictionaryArray, cap: int | dict[str, int]) -> Limit:
    """Turn one entry of `decision.caps` into a limit on the contacts in each segment.

    Args:
        name: The segment column's name, for the error message.
        column: Each customer's value in that column.
        cap: The most contacts for every value, or for the named values only. Case is ignored.

    Raises:
        ChurncastError: `cap` names a value that the column does not have.
    """
    present = pc.unique(pc.utf8_lower(column.dictionary)).to_pylist()
    rooms = cap if isinstance(cap, dict) else dict.fromkeys(present, cap)
    if absent := [value for value in rooms if value.lower() not in present]:
        value = absent[0]
        raise ChurncastError(
            f"decision.caps.{name}: nobody has {value!r}. {suggestion(value, present)}"
        )
    return Limit(
        codes_among(column, list(rooms)), np.ones(len(column)), np.array([*rooms.values(), np.inf])
    )
