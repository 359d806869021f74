"""Reading a retention campaign as an experiment, from its contact list and a later export."""

import posixpath
import re
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.opening import opened
from churncast.promotions.experiment.table import Experiment, read_experiment
from churncore.arrays import Floats, Ints
from churncore.artifacts.action_list import ACTION, HOLDOUT, LISTS
from churncore.artifacts.manifest import Manifest
from churncore.config import Promotions, Staying
from churncore.config.request import Request
from churncore.console import note
from churncore.errors import ChurncastError, shortened
from churncore.feature_sources.inputs import Source
from churncore.io import storage
from churncore.io.tables.parts import MemoryPart, whole_table
from churncore.io.tables.reading import open_source
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID
from churncore.parsing.dates import date_format_of, date_of, parse_dates
from churncore.parsing.ids import id_text, loose_id_text
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import as_text
from serving.inputs.observations import observe_table

_OUTCOME = "(time since the contact)", "(event)"


def read_campaign(
    settings: Promotions, manifest: Manifest, source: Source, date_format: str | None
) -> tuple[Experiment, Promotions]:
    """Build the experiment of a list from `churncast decide`: contacted against held out.

    Args:
        settings: The config's `promotions` section, whose `actions` is the list's path.
        manifest: The manifest of the churn model that made the list.
        source: A later export of the customers, including those who have left.
        date_format: The format of the export's dates, or None to detect it.

    Returns:
        The experiment, whose outcome is retention, and `settings` with the columns, the outcome and
        the value filled in from the list.

    Raises:
        ChurncastError: The list is missing or unreadable, the export is not later than the list, or
            it lacks a listed customer.
    """
    assert settings.actions is not None
    lists = storage.join(posixpath.dirname(settings.actions), LISTS)
    if not storage.is_file(settings.actions) and storage.files_in(lists):
        raise ChurncastError(
            f"{settings.actions} is not there. Each list is kept, with its date, in {lists}. "
            "Name the one that was acted on."
        )
    schema, parts = manifest.table.without_snapshots(), open_source(settings.actions)
    if (name := schema.columns.id) is None:
        raise ChurncastError(
            "The model has no id column, so a later export cannot be matched to the list."
        )
    risks = [name for name in parts[0].schema.names if re.fullmatch(r"churn_[\d.e+]+", name)]
    risks = risks or ["churn_<h>"]
    churn = schema.churn
    extra = filter(None, (churn.tenure_column, "as_of" if schema.as_of else None))
    cells = whole_table(parts, [name, ACTION, risks[0], "value", "cost", *extra])

    def numbers(name: str) -> Floats:
        parsed = parse_numbers(cells[name], settings.decimal or ".")
        if np.isnan(parsed.values).any():
            raise ChurncastError(
                f"{settings.actions}: {name!r} is not all numbers. Give the list as it was written."
            )
        return parsed.values

    then = _date(cells["as_of"], settings.actions) if schema.as_of else None
    if settings.features is not None:
        kept = [feature for feature in schema.features if feature.name in settings.features]
        schema = schema.model_copy(update={"features": kept})
    request = Request(as_of=settings.as_of, date_format=date_format, decimal=settings.decimal)
    try:
        with opened(source, schema, request, [then or 0], labelled=True) as table:
            later, reasons = observe_table(table, labelled=True)
    except ChurncastError as error:
        raise ChurncastError(
            re.sub(r"data\.\w+\.as_of \(or --as-of\)", "promotions.as_of", str(error))
        ) from None
    later, now = later.where(np.asarray(reasons.is_null()) & later.closes_spell), table.schema.as_of
    if then and now and now <= then:
        raise ChurncastError(
            f"{settings.source} is as of {now}. Give an export from after the list's {then}."
        )
    tenure = numbers(churn.tenure_column) if churn.tenure_column else np.zeros(len(cells))
    elapsed = schema.time_between(then, now) if then and now else None
    later = later.take(_matched(cells[0], tenure, later, elapsed, settings.source))

    # Someone whose end was recorded late, and lies before the list's date, left at once.
    columns = {_OUTCOME[0]: (later.duration - tenure).clip(0), _OUTCOME[1]: later.event}
    wanted, longest = float(risks[0].removeprefix("churn_")), float(columns[_OUTCOME[0]].max())
    if longest < wanted:
        note(
            f"Only {longest:g} of the list's horizon, {wanted:g}, has passed, so the effect is "
            "read there."
        )
    contacted = np.asarray(pc.not_equal(pc.utf8_lower(as_text(cells[ACTION])), HOLDOUT))
    columns |= {f.name: later.batch[f.key] for f in schema.features}
    columns |= {
        name: later.batch[ID],
        "(arm)": cells[ACTION],
        "(cost)": numbers("cost") * contacted,
    }
    rows = pa.table(columns)
    outcome = Staying(
        duration=_OUTCOME[0], event=_OUTCOME[1], horizon=wanted if wanted < longest else None
    )
    roles = {"id": name, "treatment": "(arm)", "control": HOLDOUT, "outcome": outcome}
    roles |= {} if settings.discount or not numbers("cost").any() else {"discount": ["(cost)"]}
    roles |= {"features": settings.features}
    rows = rows if "discount" in roles else rows.drop_columns("(cost)")
    worth = float(np.average(numbers("value"), weights=numbers(risks[0])))
    settings = settings.model_copy(update=roles | {"value": settings.value or worth})
    experiment = read_experiment([MemoryPart(str(settings.actions), rows.schema, rows)], settings)
    # So far the outcome is having had no event. In a transaction log that means churn, not staying.
    experiment = replace(experiment, outcome=1 - churn.churn_given(experiment.outcome))
    return experiment, settings


def _date(column: pa.Array, file: str) -> date:
    order = date_format_of(file, {"as_of": pc.unique(as_text(column)).to_pylist()})
    days = np.unique(parse_dates(column, order).values)
    if len(days) > 1 or np.isnan(days[0]):
        raise ChurncastError(
            f"{file}: 'as_of' must be one date. Read each campaign's list by itself."
        )
    return date_of(days[0])


def _matched(
    ids: pa.Array, tenure: Floats, later: Observations, elapsed: int | None, file: str
) -> Ints:
    """Each listed customer's row in the export: of several spells, that running at the time."""
    loosely = len(pc.unique(loose_id_text(ids))) == len(pc.unique(ids))
    export_ids = later.batch[ID]
    exact = pc.index_in(*(pc.utf8_ltrim(id_text(column), "'") for column in (export_ids, ids)))
    # A spreadsheet may have dropped the list's leading zeros.
    whole = len(pc.unique(exact.drop_null())) == len(ids)
    listed = exact if whole or not loosely else pc.index_in(*map(loose_id_text, (export_ids, ids)))
    rows = np.flatnonzero(np.asarray(listed.is_valid()))
    who = listed.drop_null().to_numpy()
    mismatch = (
        np.abs(later.censor_time[rows] - elapsed - tenure[who])
        if elapsed
        else -later.duration[rows]
    )
    order = np.lexsort((mismatch, who))
    found, first = np.unique(who[order], return_index=True)
    if len(missing := np.setdiff1d(np.arange(len(ids)), found)):
        raise ChurncastError(
            f"{file} has no usable row for {len(missing):,} of the {len(ids):,} listed customers, "
            f"such as {shortened(ids[missing[0]].as_py())}. It must hold those who have left too, "
            "with no bad cell."
        )
    matched = rows[order[first]]
    if elapsed and (newer := later.censor_time[matched] < elapsed).any():
        raise ChurncastError(
            f"{file}: {newer.sum():,} listed customers, such as "
            f"{shortened(ids[newer.argmax()].as_py())}, start after the list's date. If they left "
            "and came back, the export needs their earlier spell too."
        )
    return np.asarray(matched)
