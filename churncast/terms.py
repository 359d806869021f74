"""A decision's terms, read for the customers at hand: effects and limits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.cases import Cohort
from churncast.decisions.rules import point_under
from churncast.decisions.targeting import Limit
from churncast.layers import can_be_judged
from churncast.promotions.model import is_promotion_model
from churncast.promotions.model import load as load_promotion_model
from churncast.rivals import codes_among
from churncast.trained import Trained
from churncore import storage
from churncore.arrays import Floats
from churncore.config import Config
from churncore.console import note
from churncore.errors import ChurncastError, suggestion
from churncore.manifest import read_summary
from churncore.observations import Observations
from churncore.request import Request
from churncore.schema import ID, Schema
from churncore.tables.joined import Lookup
from churncore.tables.parts import MemoryPart
from churncore.tables.sources import open_source
from churncore.values.numbers import parse_numbers


def effects_of(
    path: str, customers: Observations, schema: Schema, horizon: float, project: str | None
) -> Floats:
    """Each customer's effect, from a promotion model or from a table."""
    if is_promotion_model(path):
        table = pa.table({f.name: customers.batch[f.key] for f in schema.features})
        part = MemoryPart("The churn model's table of features", table.schema, table)
        model = load_promotion_model(path)
        if (own := model.response.horizon) != horizon:
            measured = f"on staying for {own:g}" if own else "on a plain outcome"
            note(
                f"The effects were measured {measured}, and are taken as effects on "
                f"churn_{horizon:g}."
            )
        column = model.table([part], Request())["effect"].combine_chunks()
    else:
        effects = Lookup(open_source(path, project), schema.columns.id or ID)
        effects.count_missing(customers.batch[ID])
        column = effects.rows_of(customers.batch[ID])[effects.parts[0].require("effect")]
    parsed = parse_numbers(column, ".")
    if parsed.unreadable.any() or (np.abs(parsed.values) > 1).any():
        raise ChurncastError(
            f"{path}: each 'effect' must be a change in the chance of staying, "
            "from -1 to 1. Measure it on an outcome that is 1 for those who stayed."
        )
    return parsed.values


def least_risk(config: Config, horizon: float, cap: float) -> float:
    """The threshold that keeps to a false-positive rate on the validation split."""
    trained = Trained.within(config.output, read_summary(storage.join(config.output, "data")))
    schema = trained.manifest.table
    if validation := trained.sample("validation"):
        cases = Cohort.of(validation, schema).cases(horizon)
        curves = trained.network.curves(trained.network.inputs(validation))
        if can_be_judged(scores := cases.scored(cases.risk(curves, schema))):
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
    """The most contacts for each value of a segment."""
    present = pc.unique(pc.utf8_lower(column.dictionary)).to_pylist()
    rooms = cap if isinstance(cap, dict) else dict.fromkeys(present, cap)
    for value in (value for value in rooms if value.lower() not in present):
        raise ChurncastError(
            f"decision.caps.{name}: nobody has {value!r}. {suggestion(value, present)}"
        )
    return Limit(
        codes_among(column, list(rooms)), np.ones(len(column)), np.array([*rooms.values(), np.inf])
    )
