"""What a table's columns probably mean, from their names and their first rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.errors import ChurncastError
from churncore.tables.parts import Part
from churncore.values.dates import DAY_FIRST, MONTH_FIRST, parse_dates
from churncore.values.flags import parse_left
from churncore.values.numbers import parse_numbers
from churncore.values.shapes import Shape, count_shapes
from churncore.values.text import as_text

_NEARLY_ALL = 0.9
# Each is matched against a name's words, in lower case with a space between them.
_NAMES = {
    "id": r"^((customer|client|user|account|subscriber|member|employee) ?)?(id|key|no|number)$",
    "start": r"\b(start|beg[aiu]n|creat|sign ?(ed ?)?up|join|open|subscribed|acqui|regist|hire)",
    "end": r"\b(end|cancel|churn|clos|termin|stop|left|leav|exit|unsub|deactiv)",
    "active": r"^(is )?active$",
    "event": r"\b(churn|event|left|exit|cancel|attrit|turnover|quit|termin|laps|surrender|death)",
    "duration": r"\b(tenure|duration|lifetime|length|stay)\b|^(time|days|weeks?|months?|years)$",
}
_UNITS = r"\b(day|week|month)s?\b"


@dataclass(frozen=True)
class Guess:
    """A column for a role, or None. `rivals` could play it too."""

    name: str | None
    sure: bool
    rivals: list[str]


@dataclass(frozen=True)
class Guesses:
    """A table's id, and its outcome's kind, columns and unit."""

    id: Guess
    kind: str
    roles: dict[str, Guess]
    unit: str | None = None


def guess_columns(part: Part) -> Guesses:
    """Subscriptions if there are dates of starting and of ending, and else durations."""
    names = [name for name in part.schema.names if not part.is_nested(name)]
    if (rows := next(part.read(names), None)) is None:
        raise ChurncastError(f"{part.file} has a header but no rows.")

    def those(test: Callable[[pa.Array], bool]) -> list[str]:
        return [name for name in names if test(rows.cells[name])]

    dates = those(_holds_dates)
    dates += [n for n in those(_could_hold_dates) if n not in dates and "date" in _words(n)]
    flags = those(_holds_flags)
    identifier = _pick(
        "id", [name for name in names if _words(name).endswith("id") or _fits("id", name)]
    )
    start = _pick(
        "start", [name for name in dates if _fits("start", name) or not _fits("end", name)]
    )
    end = _pick("end", [name for name in dates if name != start.name])
    event = _pick("event", flags)
    times = [name for name in those(_holds_times) if name not in (*flags, identifier.name)]
    duration = _pick("duration", times)
    if start.name and end.name and (end.sure or not (event.sure and duration.sure)):
        active = _pick("active", flags)
        roles = {"start": start, "end": end} | ({"active": active} if active.sure else {})
        return Guesses(identifier, "subscriptions", roles)

    if event.name and not any(_fits("duration", name) for name in times):
        # A duration usually stands beside its flag, and most often before it.
        place = names.index(event.name) - 0.1
        duration = _pick("duration", sorted(times, key=lambda name: abs(names.index(name) - place)))
    unit = re.search(_UNITS, _words(duration.name or ""))
    return Guesses(
        identifier,
        "durations",
        {"duration": duration, "event": event},
        (unit and f"{unit[1]}s") or None,
    )


def _pick(role: str, candidates: list[str]) -> Guess:
    named = [name for name in candidates if _fits(role, name)]
    ranked = named or candidates
    return Guess(next(iter(ranked), None), len(named) == 1, ranked[1:])


def _fits(role: str, name: str) -> bool:
    return re.search(_NAMES[role], _words(name)) is not None


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def _holds_dates(column: pa.Array) -> bool:
    return count_shapes(as_text(column)).counts[Shape.DATE] > 0 and _could_hold_dates(column)


def _could_hold_dates(column: pa.Array) -> bool:
    return any(
        1 - parse_dates(column, order).unreadable.mean() >= _NEARLY_ALL
        for order in (DAY_FIRST, MONTH_FIRST)
    )


def _holds_flags(column: pa.Array) -> bool:
    values = parse_left(column, True, [], []).values
    return bool(
        np.isfinite(values).mean() >= _NEARLY_ALL and pc.count_distinct(as_text(column)).as_py() > 1
    )


def _holds_times(column: pa.Array) -> bool:
    text = as_text(column)
    return any((parse_numbers(text, mark).values >= 0).mean() >= _NEARLY_ALL for mark in (".", ","))
