"""Wrapping the further tables that `fit` and a `Model` take: attributes and events."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from churncore.config import Columns
from churncore.errors import ChurncastError
from churncore.io.frames import as_part
from churncore.io.tables.join import Lookup
from churncore.io.tables.parts import Part


def attributes_of(customers: Any, columns: Columns) -> Lookup | None:
    """Wrap the `customers=` table for a join on the id column. Returns None if none was given."""
    if customers is None:
        return None
    if columns.id is None:
        raise ChurncastError("customers= is joined by the id column, so name it with id= in fit.")
    return Lookup([replace(as_part(customers), file="customers")], columns.id)


def event_parts(events: Mapping[str, Any]) -> dict[str, list[Part]]:
    """Wrap the `events=` tables, each of which may also be given as `fit` takes it."""
    frames = {
        name: given["source"]
        if isinstance(given, dict) and "time" in given and "source" in given
        else given
        for name, given in events.items()
    }
    return {
        name: [replace(as_part(frame), file=f"events[{name!r}]")] for name, frame in frames.items()
    }
