"""Stopping a job whose departures cannot be real, with the likely cause."""

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.artifacts.summary import Summary
from churncore.errors import ChurncastError
from churncore.execution.parallel import ordered_map
from churncore.outcomes.observations import cell_reader
from churncore.outcomes.schema import Schema
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_text, name_words
from churncore.spells.spell_table import SpellCounts
from preprocessor.profiling.sample import Sample

_FEWEST = 50  # departures or customers, below which nothing is implausible
_QUICK_RETURN_DAYS = 7
_FEWEST_ACTIVE, _FEWEST_LEAVERS = 0.01, 0.001  # shares of the customers
_MANY_RENEWALS, _ROWS_OF_A_CUSTOMER, _DAYS_OF_A_DECOY = 0.2, 60, 11


def refuse_quick_returns(counts: SpellCounts, schema: Schema, file: str) -> None:
    """Stop if most departures are followed by a return at once. Late renewals look like that."""
    settings = schema.columns.subscriptions or schema.columns.periods
    if settings is None:
        return
    is_default = settings.grace is None and schema.columns.subscriptions
    longest = _QUICK_RETURN_DAYS if is_default else (settings.grace or 0) + 1
    quick = sum(count for gap, count in counts.gaps.items() if gap <= longest)
    departures = counts.departures.total()
    if quick >= _FEWEST and quick > departures / 2:
        gap = max(gap for gap in counts.gaps if gap <= longest)
        raise ChurncastError(
            f"{file}: {quick:,} of {departures:,} ends are followed by a return within "
            f"{gap} {schema.columns.unit.removesuffix('s')}(s), so they look like renewals and not "
            f"departures.\nSet data.{schema.kind}.grace to {gap} or more."
        )


def refuse_unjoined_renewals(sample: Sample, schema: Schema, file: str) -> None:
    """Stop if rows continue each other under some other column, which must be the real id."""
    if (settings := schema.columns.subscriptions) is None:
        return
    readers = [cell_reader(RejectedRows(rows), schema) for rows, _ in sample.pieces]
    start, end = (
        np.concatenate([reader.dates(name) for reader in readers])
        for name in (settings.start, settings.end)
    )
    if (end > start).sum() < _FEWEST:
        return
    names = [feature.name for feature in schema.features]
    names.sort(key=lambda name: not name_words(name).endswith("id"))

    def renewed_under(name: str) -> float:
        cells = pa.concat_arrays([rows.cells[name].cast(pa.string()) for rows, _ in sample.pieces])
        return _renewed_share(as_text(cells).dictionary_encode(), start, end)

    for name, met in zip(names, ordered_map(renewed_under, names), strict=True):
        if met:
            raise ChurncastError(
                f"{file}: about {met:.0%} of the ends are followed at once by a row with the same "
                f"{name!r}, so they look like renewals or plan changes and not departures.\n"
                f"Set data.id (in Python, id=) to the customer's column, probably {name!r}."
            )


def _renewed_share(column: pa.DictionaryArray, start: Floats, end: Floats) -> float:
    """Return the share of ends that a row with the same value follows at once, or 0 if few are."""
    if not len(start) / _ROWS_OF_A_CUSTOMER < len(column.dictionary) < len(start):
        return 0
    origin, has_ended = column.indices.to_numpy() * 1e6, end > start
    starts = np.append(np.sort(origin + start), np.nan)

    def share_followed(ends: Floats) -> float:
        ends = np.sort(ends)  # The search is far quicker in order.
        return float((starts[starts.searchsorted(ends)] <= ends + 1).mean())

    ends = (origin + end)[has_ended]
    if (met := share_followed(ends)) <= _MANY_RENEWALS:
        return 0
    # Rows also meet by chance: as often on any other day or, where all dates fall on the first of a
    # month, under any other value.
    shuffled = np.random.default_rng(0).permutation(origin[has_ended]) + end[has_ended]
    by_chance = max(share_followed(ends + _DAYS_OF_A_DECOY), share_followed(shuffled))
    return met if met > 5 * by_chance else 0


def refuse_extremes(summary: Summary, file: str) -> None:
    """Stop if nearly everyone in a dated table has left, or next to nobody."""
    customers, active, kind = summary.customers or 0, summary.active or 0, summary.table.kind
    if summary.table.log or summary.as_of is None or customers < 2 * _FEWEST:
        return
    if active < _FEWEST_ACTIVE * customers:
        raise ChurncastError(
            f"{file}: {customers - active:,} of {customers:,} customers would have left by "
            f"{summary.as_of}.\nCheck that data.id names the customer and not the row, that the "
            "active are in the table and pass any data.where, and that "
            f"data.{kind}.as_of is the day of the export."
        )
    if summary.events < min(_FEWEST_LEAVERS * customers, _FEWEST / 5):
        raise ChurncastError(
            f"{file}: only {summary.events} of {customers:,} customers would have left.\nCheck the "
            f"columns in data.{kind}, and that the leavers are in the table and pass any "
            "data.where."
        )
