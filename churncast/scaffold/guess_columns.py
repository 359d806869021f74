"""Guessing which columns hold the id and the outcome, from their names and the first rows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.errors import ChurncastError
from churncore.io.tables.parts import Part
from churncore.parsing.cell_shapes import Shape, count_shapes
from churncore.parsing.dates import DAY_FIRST, MONTH_FIRST, parse_dates
from churncore.parsing.flags import NO, STAYING_NAMES, YES
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import MISSING_WORDS, as_text, name_words

_NEARLY_ALL = 0.9
_MOST_STATES = 8

# Each pattern is matched against a name's words, in lower case with a space between them.
_LEFT = r"\b(churn|cancel|left|leav|exit|attrit|quit|termin|laps|expir|clos|unsub|deactiv|inactiv)"
_NAMES = {
    "id": r"^(customer|client|user|account|subscriber|member|employee|merchant)"
    r" ?(id|key|no|number)$|^id$",
    "start": r"\b(start|beg[aiu]n|creat|sign ?(ed ?)?up|join|open|subscribed|acqui|regist|hire)",
    "end": rf"{_LEFT}|\b(end|stop)",
    "event": rf"{_LEFT}|{STAYING_NAMES}|\b(event|turnover|surrender|death|status|state)",
    "amount": r"\b(amount|total|value|revenue|sales|spend|paid)\b",
    "price": r"\bprice\b",
    "quantity": r"\b(quantity|qty|units)\b",
    "order": r"^(order|invoice|receipt|basket|transaction) ?(id|no|number)?$",
    "duration": r"\b(tenure|duration|lifetime|length|stay)\b|^(time|days|weeks?|months?|years)\b",
}
_OF_SOMETHING_ELSE = r"\b(trial|period|contract|renew|since|last)"
_UNITS = r"\b(day|week|month)s?\b"


@dataclass(frozen=True)
class Guess:
    """The column that probably plays one role, such as `start` or `event`."""

    name: str | None
    """The column's name, or None if no column could play the role."""
    sure: bool
    """Whether the guess is unambiguous. If not, the config marks it UNSURE."""
    alternatives: list[str]
    """Other columns that could play the role."""


@dataclass(frozen=True)
class Guesses:
    """Everything that is guessed about a table: its id, and its outcome's kind and columns."""

    id: Guess
    kind: str
    """`subscriptions`, `durations` or `transactions`."""
    roles: dict[str, Guess]
    """The guess for each config key of that kind, such as `start` and `end`."""
    left_values: list[str] = field(default_factory=list)
    """The flag's words for having left, where they are not the usual ones for its role."""
    unit: str | None = None
    """The unit of the durations, if the column's name gives it."""


def guess_columns(part: Part) -> Guesses:
    """Guess a table's id and outcome columns from its header and first batch of rows.

    Start and end dates mean subscriptions. A date with repeated ids and no churn flag means a
    transaction log. Anything else is taken as durations.

    Raises:
        ChurncastError: The table has no rows.
    """
    names = [name for name in part.schema.names if not part.is_nested(name)]
    if (rows := next(part.read(names), None)) is None:
        raise ChurncastError(f"{part.file} has a header but no rows.")
    cells = {name: as_text(rows.cells[name]) for name in names}

    def columns_where(test: Callable[[str, pa.Array], object]) -> list[str]:
        return [name for name in names if test(name, cells[name])]

    identifier, dates = _pick("id", columns_where(_holds_ids)), columns_where(_holds_dates)
    flag = _pick("event", columns_where(_words_for_left))
    left = _words_for_left(flag.name, cells[flag.name]) if flag.name else []
    times = [
        n for n in columns_where(_holds_durations) if n not in (*dates, flag.name, identifier.name)
    ]
    duration = _pick("duration", times)

    # A true end date is empty for the active.
    with_blanks = [
        name for name in dates if np.isnan(parse_dates(cells[name], DAY_FIRST).values).any()
    ]
    start = _pick("start", (n for n in dates if _fits("start", n) or not _fits("end", n)))
    others = [name for name in dates if name != start.name]
    end = _pick("end", [n for n in others if n in with_blanks and _fits("end", n)] or others)
    if start.name and end.name and (end.sure or not (flag.sure and duration.sure)):
        roles = {"start": start, "end": end}
        if flag.name and (
            end.name not in with_blanks or re.search(STAYING_NAMES, name_words(flag.name))
        ):
            return Guesses(
                identifier, "subscriptions", roles | {"active": flag}, _unless_usual(left, NO)
            )
        return Guesses(identifier, "subscriptions", roles)

    customer = _pick("id", columns_where(_names_customers))
    if start.name and customer.name and not flag.name:
        return Guesses(customer, "transactions", _log_roles(start, customer, cells))

    if flag.name and not any(_fits("duration", name) for name in times):
        # A duration usually stands beside its flag, and most often before it.
        place = names.index(flag.name) - 0.1
        duration = _pick("duration", sorted(times, key=lambda name: abs(names.index(name) - place)))
    unit = re.search(_UNITS, name_words(duration.name or ""))
    roles = {"duration": duration, "event": flag}
    return Guesses(
        identifier, "durations", roles, _unless_usual(left, YES), (unit and f"{unit[1]}s") or None
    )


def end_date_columns(part: Part) -> list[str]:
    """List the columns that are named like an end date and hold some dates in their first rows."""
    names = [n for n in part.schema.names if _fits("end", n) and not part.is_nested(n)]
    rows = next(part.read(names), None)
    return [n for n in names if rows and count_shapes(as_text(rows.cells[n])).counts[Shape.DATE]]


def _log_roles(time: Guess, customer: Guess, cells: dict[str, pa.Array]) -> dict[str, Guess]:
    """Guess a transaction log's `time`, `amount` and `order` columns, where it has them."""

    def named(role: str, test: Callable[[str, pa.Array], bool]) -> Guess:
        free = (name for name in cells if name not in (time.name, customer.name))
        return _pick(role, (name for name in free if _fits(role, name) and test(name, cells[name])))

    amount, price, quantity = (
        named(role, _holds_numbers) for role in ("amount", "price", "quantity")
    )
    if not amount.name and price.name and quantity.name:
        amount = Guess(f"{quantity.name} * {price.name}", price.sure and quantity.sure, [])
    roles = {
        "time": Guess(time.name, not time.alternatives, time.alternatives),
        "amount": amount if amount.name else price,
        "order": named("order", lambda *_: True),
    }
    return {role: guess for role, guess in roles.items() if guess.name}


def _pick(role: str, candidates: Iterable[str]) -> Guess:
    """Choose the first candidate whose name fits the role, or else the first of all."""
    ranked = sorted(candidates, key=lambda name: not _fits(role, name))
    named = [name for name in ranked if _fits(role, name)]
    return Guess(next(iter(ranked), None), len(named) == 1, (named or ranked)[1:])


def _fits(role: str, name: str) -> bool:
    """Whether a column's name suggests the role, and not a trial, a renewal or the like."""
    words = name_words(name)
    return bool(re.search(_NAMES[role], words)) and not re.search(_OF_SOMETHING_ELSE, words)


def _unless_usual(words: list[str], usual: Iterable[str]) -> list[str]:
    """Return the words, or none if all are among the usual ones and so need no setting."""
    return [] if set(words) <= set(usual) else words


def _words_for_left(name: str, cells: pa.Array) -> list[str]:
    """List a flag or status column's values that mean having left. Other columns give none."""
    distinct = pc.unique(pc.utf8_lower(cells))
    if len(distinct) > _MOST_STATES or not _fits("event", name):
        return []
    values = sorted(set(distinct.to_pylist()) - set(MISSING_WORDS))
    if set(values) <= {*YES, *NO}:
        return [
            v for v in values if v in (NO if re.search(STAYING_NAMES, name_words(name)) else YES)
        ]
    return [value for value in values if re.match(rf"{_LEFT}|ended", value)]


def _holds_ids(name: str, cells: pa.Array) -> bool:
    """Whether a column is named like an id and has enough distinct values to be one."""
    named = _fits("id", name) or name_words(name).split()[-1:] == ["id"]
    return named and pc.count_distinct(cells).as_py() > len(cells) / 20


def _names_customers(name: str, cells: pa.Array) -> bool:
    """Whether a column is named like a customer id and has repeats, as in a transaction log."""
    named = _fits("id", name) or _fits("id", f"{name} id")
    return named and pc.count_distinct(cells).as_py() < len(cells)


def _holds_numbers(_: str, cells: pa.Array) -> bool:
    return any(
        parse_numbers(cells, mark).unreadable.mean() < 1 - _NEARLY_ALL for mark in (".", ",")
    )


def _holds_dates(name: str, cells: pa.Array) -> bool:
    """Whether a column holds dates. Dates that look like numbers need a date-like column name."""
    named = re.search(r"\bdate|\b(at|on)$|^(start|end)$", name_words(name))
    if not named and not count_shapes(cells).counts[Shape.DATE]:
        return False
    readings = (parse_dates(cells, order) for order in (DAY_FIRST, MONTH_FIRST))
    return any(1 - parsed.unreadable.mean() >= _NEARLY_ALL for parsed in readings)


def _holds_durations(_: str, cells: pa.Array) -> bool:
    """Whether a column could hold durations: varied numbers, nearly all of them 0 or more."""
    readings = (parse_numbers(cells, mark) for mark in (".", ","))
    varied = pc.count_distinct(cells).as_py() > 2
    return varied and any((parsed.values >= 0).mean() >= _NEARLY_ALL for parsed in readings)
