"""Preprocessing without Beam or files: the pipeline's functions, called on a table in memory."""

from churncore.config import Columns, Settings
from churncore.manifest import SPLITS, Summary
from churncore.observations import Observations
from churncore.parallel import ordered_map
from churncore.tables.parts import Part
from preprocessor.first_pass import Job, look_at
from preprocessor.plan import make_plan
from preprocessor.tally import merge_tallies, sort_out, summarise


def prepare(
    part: Part, columns: Columns, settings: Settings
) -> tuple[Summary, dict[str, list[Observations]]]:
    """The table's summary, and its observations by split."""
    job = Job.of([part], columns, settings)
    plan = make_plan(look_at(part, job), job)
    batches = list(ordered_map(lambda rows: sort_out(rows, plan), part.read(plan.schema.names)))
    tally = merge_tallies(tally for *_, tally in batches)
    tally.dropped.refuse_past(columns.max_bad_share, plan.rows)
    observations = {name: [splits[name] for splits, *_ in batches] for name in map(str, SPLITS)}
    return summarise(tally, plan, {}), observations
