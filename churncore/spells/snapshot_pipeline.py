"""The steps from a table and its events to snapshots, for preprocessing and serving alike."""

from churncore.events.event_shards import shard_events
from churncore.execution.flow import Flow
from churncore.io import storage
from churncore.io.tables.parts import Part
from churncore.spells.pipeline import join_spells
from churncore.spells.spell_table import SpellTable
from churncore.spells.task import JoinTask


def snapshots_of_table(
    flow: Flow, parts: list[Part], task: JoinTask | None, folder: str | None, with_events: bool
) -> SpellTable:
    """Join a table's rows into spells, and take the snapshots that the task's schema plans.

    Args:
        flow: Runs the steps, in this process or on Beam.
        parts: The table, as its workers read it.
        task: What to do, or None to leave the table as it is.
        folder: The staging folder for intermediate files, or None to keep them in memory.
        with_events: Whether the task has events, which on Beam cannot be read off it yet.
    """
    flow, events = flow.named("Snapshots"), None
    folder = flow.call("Folder", _subfolder, folder)
    if with_events:
        tables, schema, count = (flow.field(task, name) for name in ("events", "schema", "shards"))
        events = shard_events(flow, tables, schema, count, folder)
    return join_spells(flow, parts, task, folder, events)


def _subfolder(folder: str | None) -> str | None:
    return folder and storage.join(folder, "snapshots")
