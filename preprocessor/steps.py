"""The steps from a table to its plan, and the same in memory to its observations."""

from churncore.config import Columns, Settings
from churncore.flows import Flow
from churncore.manifest import Summary
from churncore.observations import Observations
from churncore.parallel import ordered_map
from churncore.tables.joined import Lookup
from churncore.tables.parts import Part
from preprocessor.duplicates import find_suspects, merge_suspects
from preprocessor.first_pass import Job, look_at, merge_findings, repeated_customers
from preprocessor.logs import snapshot_table
from preprocessor.plan import Plan, make_plan
from preprocessor.tally import merge_tallies, sort_out, summarise


def planned(flow: Flow, job: Job, columns: Columns, folder: str | None) -> tuple[list[Part], Plan]:
    """The parts that records are made from, and all that is decided before any is made."""
    parts = flow.call("Divide", Job.divided, job)
    if columns.transactions:
        snapshots = snapshot_table(flow, parts, job, columns.transactions.window, folder)
        parts, job = flow.field(snapshots, "parts"), flow.field(snapshots, "job")
    findings = flow.gather("First pass", look_at, merge_findings, parts, job)
    repeated = flow.call("Repeated customers", repeated_customers, findings)
    suspects = flow.gather("Hash their rows", find_suspects, merge_suspects, parts, repeated, job)
    return parts, flow.call("Plan", make_plan, findings, suspects, job)


def prepare(
    part: Part, columns: Columns, settings: Settings, attributes: Lookup | None = None
) -> tuple[Summary, dict[str, list[Observations]]]:
    """A table's summary, and its observations by split, without Beam or files."""
    parts, plan = planned(Flow(), Job.of([part], columns, settings, attributes), columns, None)
    rows = (some for piece in parts for some in piece.read(plan.schema.names))
    batches = list(ordered_map(lambda some: sort_out(some, plan), rows))
    tally = merge_tallies(tally for *_, tally in batches)
    tally.dropped.refuse_past(columns.max_bad_share, plan.rows)
    observations = {name: [splits[name] for splits, *_ in batches] for name in batches[0][0]}
    return summarise(tally, plan, {}), observations
