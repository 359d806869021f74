"""Choosing the causes of leaving that get a risk of their own."""

from collections import Counter

import numpy as np

from churncore.outcomes.causes import OTHER, cause_name
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import CAUSE, Schema
from churncore.parsing.text import as_text
from preprocessor.profiling.sample import Sample

_MOST_CANDIDATES, _MOST_CAUSES = 100, 6
_FEWEST_LEAVERS, _LEAST_SHARE = 20, 0.01


def with_candidate_causes(schema: Schema, sample: Sample) -> Schema:
    """Give a schema the commoner values of its `cause` column, so that they can be counted."""
    if not (column := schema.columns.roles.get("cause")):
        return schema
    counts = Counter[str]()
    for rows, _ in sample.pieces:
        for entry in as_text(rows.cells[column]).value_counts().to_pylist():
            counts[cause_name(entry["values"])] += entry["counts"]
    ranked = sorted(counts.keys() - {"", OTHER}, key=lambda name: (-counts[name], name))
    return schema.model_copy(update={"causes": [*ranked[:_MOST_CANDIDATES], OTHER]})


def with_common_causes(schema: Schema, sample: Observations) -> tuple[Schema, list[str]]:
    """Keep the candidates that enough leavers gave, and pool the others.

    Returns:
        The schema, with no causes unless two remain, and notes for the user.
    """
    if not schema.causes:
        return schema, []
    codes = sample.column(CAUSE)[sample.event & sample.closes_spell]
    known = codes[~np.isnan(codes)].astype(int)
    counts = dict(zip(schema.causes, np.bincount(known, minlength=len(schema.causes)), strict=True))
    fewest = max(_FEWEST_LEAVERS, _LEAST_SHARE * len(known))
    common = [name for name in counts if name != OTHER and counts[name] >= fewest]
    causes = sorted(common, key=lambda name: (-counts[name], name))[:_MOST_CAUSES]
    pooled = [name for name in counts if counts[name] and name not in causes]
    causes += [OTHER] if pooled else []
    if len(causes) < 2:
        return schema.model_copy(update={"causes": []}), []
    notes = [f"Risk is also given by cause: {', '.join(causes)}."]
    if rare := [name for name in pooled if name != OTHER]:
        more = " and more" if len(rare) > _MOST_CAUSES else ""
        notes.append(
            f"Rare causes are pooled as {OTHER!r}: {', '.join(rare[:_MOST_CAUSES])}{more}."
        )
    if len(known) < len(codes):
        notes.append(
            f"{1 - len(known) / len(codes):.1%} of the leavers have no cause. They count as "
            "leaving, for the same causes as similar customers."
        )
    return schema.model_copy(update={"causes": causes}), notes
