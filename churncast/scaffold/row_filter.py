"""Proposing `data.where` for rows that are no paying customer's: trials, tests and void rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from churncast.scaffold import names
from churncast.scaffold.flags import find_flags
from churncast.scaffold.guesses import Guesses, Proposal
from churncast.scaffold.sample import NEARLY_ALL, Column, TableSample, share
from churncore.arrays import Bools
from churncore.parsing.dates import day_of
from churncore.parsing.flags import NO, YES
from churncore.parsing.text import name_words

# Names of yes/no columns
_IS_TEST = (
    r"^(is )?(test|sandbox|demo|internal|invalid|void(ed)?)"
    r"( (account|user|customer|mode|order|invoice|row))?$"
)
_IS_REAL = r"^(is )?(valid( (invoice|row|record|order|line))?|live ?mode)$"
_IS_TRIAL = r"^(is |in )?(free )?trial( period)?$"
# Names of categories, and their values
_PLAN = r"\b(plan|tier|product|type|environment)\b"
_TEST = r"^(test|sandbox|demo|internal)( (account|plan|user))?$"
_TRIAL = r"^(?!.*\b(no|non|not|post|after|from|conver\w+|end\w*|expired|was)\b).*\btrial(ing)?\b"
_FREE = r"^free(mium)?( (plan|tier))?$"
_NEVER_STARTED = r"^(wc )?(incomplete( expired)?|draft|void(ed)?)$"
_UNPAID = r"^(failed|declined)$"
_NEVER = day_of(date(2099, 1, 1))
_SOME_ARE_OPEN, _ALL_BUT_A_FEW = 0.1, 0.98


@dataclass(frozen=True)
class Exclusion:
    """The rows that hold certain values in one column, and should probably be left out."""

    column: Column
    values: list[str]
    what: str
    """What those rows are, such as `trials`."""
    applied: bool = True

    @property
    def rows(self) -> Bools:
        """A mask of those rows."""
        return self.column.holds(self.values)

    @property
    def condition(self) -> str:
        """SQL that is true for all other rows, including those with an empty cell."""
        name = self.column.name
        if not re.fullmatch(r"[a-z_]+", name):
            name = '"' + name.replace('"', '""') + '"'
        literals = ("'" + value.replace("'", "''") + "'" for value in self.values)
        return " AND ".join(f"{name} IS DISTINCT FROM {literal}" for literal in literals)


def find_exclusions(sample: TableSample, guesses: Guesses) -> list[Exclusion]:
    """List the groups of rows that a table with these columns is probably better without."""
    found, customer = list(_test_rows(sample)), sample.find(guesses.id.name)
    if "end" in guesses.roles and (end := sample.find(guesses.roles["end"].name)):
        found += _rows_after_leaving(sample, customer, end)
    if guesses.layout.rows_are_service:
        found += [*_trials(sample, customer), *_rows_without_service(sample, customer)]
    return [exclusion for exclusion in found if 0 < share(exclusion.rows) < 1]


def propose_where(exclusions: list[Exclusion]) -> list[Proposal]:
    """Propose one condition for the exclusions that apply, and a comment for any others."""
    applied = [exclusion for exclusion in exclusions if exclusion.applied]
    proposals = []
    if applied:
        reason = f"leaves out {_described(applied)}. Remove it if they are customers."
        proposals.append(Proposal("where", _condition(applied), reason))
    if optional := [exclusion for exclusion in exclusions if not exclusion.applied]:
        reason = f"{_described(optional)} count as customers. This would leave them out."
        proposals.append(Proposal("where", _condition(exclusions), reason, applied=False))
    return proposals


def _condition(exclusions: list[Exclusion]) -> str:
    return " AND ".join(exclusion.condition for exclusion in exclusions)


def _described(exclusions: list[Exclusion]) -> str:
    return " and ".join(f"{e.what} (about {share(e.rows):.1%} of the rows)" for e in exclusions)


def _test_rows(sample: TableSample) -> Iterator[Exclusion]:
    for column in sample.named(_IS_TEST):
        # A bare `test` may as well name an experiment's arm or a held-out split.
        is_plain = column.words not in ("test", "is test", "demo") or share(column.holds(YES)) < 0.1
        yield Exclusion(column, _answers(column, YES), "test or void rows", is_plain)
    for column in sample.named(_IS_REAL):
        yield Exclusion(column, _answers(column, NO), "rows that are not valid")
    for column in sample.named(f"{_PLAN}|{names.STATUS}"):
        yield Exclusion(column, _matching(column, _TEST), "test rows")


def _trials(sample: TableSample, customer: Column | None) -> Iterator[Exclusion]:
    candidates = [(column, _answers(column, YES)) for column in sample.named(_IS_TRIAL)]
    candidates += [(c, _matching(c, _TRIAL)) for c in sample.named(f"{_PLAN}|{names.STATUS}")]
    for column, values in candidates:
        # Where a trial shares its row with the paid time, leaving out only the current trials would
        # keep the failed ones as departures.
        has_own_rows = _have_other_rows(customer, column.holds(values)) > 0.1
        yield Exclusion(column, values, "trials", has_own_rows)
    for column in sample.named(_PLAN):
        yield Exclusion(column, _matching(column, _FREE), "free plans", applied=False)


def _rows_after_leaving(
    sample: TableSample, customer: Column | None, end: Column
) -> Iterator[Exclusion]:
    """Find a history table's rows that say that someone is gone, for as long as they are."""
    is_open = ~(end.days < _NEVER)
    for flag in find_flags(sample):
        is_status = flag.column.named(names.STATUS) and share(is_open[flag.left]) > _SOME_ARE_OPEN
        # The time before they left is in a row that does not say so.
        if is_status and _have_other_rows(customer, flag.left) > _ALL_BUT_A_FEW:
            values = [v for v in flag.column.states if v.lower() in flag.left_values]
            yield Exclusion(flag.column, values, "the time after leaving")


def _rows_without_service(sample: TableSample, customer: Column | None) -> Iterator[Exclusion]:
    versions = sample.named(r"\bversion$")
    for column in sample.named(names.STATUS):
        yield Exclusion(column, _matching(column, _NEVER_STARTED), "rows that never took effect")
        # On a customer's only row, `failed` is how they left.
        failed = _matching(column, _UNPAID)
        if _have_other_rows(customer, column.holds(failed)) > 0.5:
            yield Exclusion(column, failed, "failed payments")
        # Zuora keeps a subscription's earlier versions, with their outdated ends, as `Expired`.
        expired = _matching(column, r"^expired$")
        if versions and _have_other_rows(customer, column.holds(expired)) > NEARLY_ALL:
            yield Exclusion(column, expired, "versions that a later one replaced")


def _have_other_rows(customer: Column | None, rows: Bools) -> float:
    """Return the share of some rows whose customer also has a row that is not among them."""
    if customer is None:
        return 0
    return share(np.isin(customer.codes[rows], customer.codes[~rows]))


def _answers(column: Column, answer: tuple[str, ...]) -> list[str]:
    return [value for value in column.states if value.lower() in answer]


def _matching(column: Column, pattern: str) -> list[str]:
    return [value for value in column.states if re.search(pattern, name_words(value))]
