"""Preprocessing without Beam or files: the pipeline's functions, called on a table in memory."""

from churncore.config import Columns, Settings
from churncore.manifest import SPLITS, Summary
from churncore.observations import Observations
from churncore.parallel import ordered_map
from churncore.tables.parts import Part
from preprocessor.duplicates import find_suspects, merge_suspects, repeated_customers
from preprocessor.first_pass import Job, look_at, merge_findings
from preprocessor.plan import Plan, make_plan
from preprocessor.tally import merge_tallies, sort_out, summarise


def plan_for(parts: list[Part], job: Job) -> Plan:
    """All that is decided before any record is made."""
    findings = merge_findings(look_at(part, job) for part in parts)
    repeated = repeated_customers(findings)
    return make_plan(findings, merge_suspects(find_suspects(p, repeated, job) for p in parts), job)


def prepare(
    part: Part, columns: Columns, settings: Settings
) -> tuple[Summary, dict[str, list[Observations]]]:
    """The table's summary, and its observations by split."""
    plan = plan_for([part], Job.of([part], columns, settings))
    batches = list(ordered_map(lambda rows: sort_out(rows, plan), part.read(plan.schema.names)))
    tally = merge_tallies(tally for *_, tally in batches)
    tally.dropped.refuse_past(columns.max_bad_share, plan.rows)
    observations = {name: [splits[name] for splits, *_ in batches] for name in map(str, SPLITS)}
    return summarise(tally, plan, {}), observations
