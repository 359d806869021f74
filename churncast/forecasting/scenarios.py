"""Checking the config's scenarios, and applying them to today's customers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.contact_list.plan import ACTIONS, ContactPlan
from churncast.forecasting.history import customer_keys
from churncast.forecasting.months import Months
from churncore.arrays import Floats
from churncore.artifacts.action_list import ACTION, CONTACT
from churncore.artifacts.category_codes import category_codes
from churncore.artifacts.manifest import Manifest
from churncore.config import Forecast, Scenario
from churncore.errors import ChurncastError, suggestion
from churncore.io import storage
from churncore.io.tables.parts import whole_table
from churncore.io.tables.reading import open_source
from churncore.io.tables.writing import without_formula_escapes
from churncore.parsing.ids import id_text
from churncore.parsing.numbers import parse_numbers

NO_PROOF = (
    "It shows how customers with those values differ, and is no proof that changing them would "
    "cause it. Only an experiment shows that."
)


def check_scenarios(settings: Forecast, manifest: Manifest) -> None:
    """Raise `ChurncastError` if a scenario names a feature or a value that the model lacks."""
    features = {feature.name: feature for feature in manifest.table.feature_source.own_columns}
    for title, scenario in settings.scenarios.items():
        where = f"forecast.scenarios.{title}"
        if scenario.new_customer_mix and settings.new_customers is None:
            raise ChurncastError(f"{where}: new_customer_mix needs forecast.new_customers.")
        mixed = [(name, value) for name, mix in scenario.new_customer_mix.items() for value in mix]
        for name, value in (*scenario.features.items(), *mixed):
            if name not in features:
                raise ChurncastError(
                    f"{where}: the model has no feature {name!r}. {suggestion(name, features)}"
                )
            known = list(manifest.statistics.categories.get(features[name].key, ()))
            if known and value.lower() not in category_codes(known):
                raise ChurncastError(
                    f"{where}: {name!r} has no value {value!r}. {suggestion(value, known)}"
                )
            if not known and (name, value) in mixed:
                raise ChurncastError(f"{where}: a mix is of categories, and {name!r} is a number.")
            if not known and np.isnan(parse_numbers(pa.array([value]), ".").values[0]):
                raise ChurncastError(f"{where}: {name!r} needs a number, and not {value!r}.")


@dataclass(frozen=True)
class Campaign:
    """Whom the current contact list contacts, and with what effect."""

    keys: Floats
    horizon: float
    save_rate: float

    @classmethod
    def within(cls, output: str, plan: ContactPlan | None) -> Campaign:
        """Read the list in an output folder, given the plan if this model made it."""
        if plan is None:
            raise ChurncastError(
                "A scenario with `campaign` needs a list. Run `churncast decide` first."
            )
        if not plan.portfolio.policy.contacted:
            return cls(np.zeros(0), plan.horizon, 0)
        parts = open_source(storage.join(output, ACTIONS))
        cells = whole_table(parts, [parts[0].schema.names[0], ACTION])
        ids = without_formula_escapes(cells[0].filter(pc.equal(cells[ACTION], CONTACT)))
        return cls(customer_keys(id_text(ids)), plan.horizon, plan.save_rate)


def staying_under(
    scenario: Scenario, staying: Floats, keys: Floats, months: Months, campaign: Campaign | None
) -> Floats:
    """Apply a scenario to customers' monthly survival, shape (months + 1, customers)."""
    # A scheduled end stays certain.
    staying = np.where(staying > 0, staying ** np.float32(1 - scenario.churn_lower_by), 0)
    if scenario.campaign and campaign:
        rows = np.flatnonzero(np.isin(keys, campaign.keys))
        own = staying[:, rows]
        place = np.interp(campaign.horizon, months.times, np.arange(len(months) + 1))
        shares = np.clip(1 - np.abs(np.arange(len(months) + 1) - place), 0, 1)
        at_horizon = np.exp(shares @ np.log(own.clip(1e-30)))
        # Those who are saved stay through the horizon, and then leave as others like them do.
        kept = np.minimum(own / at_horizon, 1)
        staying[:, rows] = own + campaign.save_rate * (kept - own)
    return np.asarray(staying)
