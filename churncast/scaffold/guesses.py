"""What `init` has guessed about a table, before it is written as a config."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Guess:
    """The column that probably plays one role, such as `start` or `event`."""

    name: str | None
    """The column's name, or None if no column could play the role."""
    sure: bool = True
    """Whether the guess is unambiguous. If not, the config marks it UNSURE."""
    alternatives: list[str] = field(default_factory=list)
    """Other columns that could play the role."""

    @classmethod
    def first_of(cls, names: Sequence[str], sure: bool = True) -> Guess:
        """Guess the first of some equally good columns. It is sure only if there is no other."""
        return cls(next(iter(names), None), sure and len(names) == 1, list(names[1:]))


@dataclass(frozen=True)
class Proposal:
    """A setting that the data suggests, such as `where` or `grace`."""

    key: str
    value: str | int | bool | list[str]
    reason: str
    in_kind: bool = False
    """Whether the key belongs under the kind of input, and not directly under `data`."""
    applied: bool = True
    """Whether the config uses it. If not, it is written as a comment."""
    needs_check: bool = True
    """Whether it is a matter of judgement, which the config marks CHECK."""


@dataclass(frozen=True)
class Layout:
    """What `init` must know of one kind of input. Each file of `layouts` defines its own."""

    key: str
    """The kind's key under `data`, such as `durations`."""
    meanings: dict[str, str]
    """For each role that names a column, the comment that explains it."""
    rank: int
    """Among several files, that with the lowest rank is the likeliest to say who has left."""
    rows_are_customers: bool = False
    """Whether a row usually stands for a customer's whole stay."""
    rows_are_service: bool = False
    """Whether rows are dated stretches of service, which may be trials or void."""
    has_dates: bool = True
    as_of_hint: str = ""
    """What to say beside the as-of date, if the user should check it."""


@dataclass(frozen=True)
class Guesses:
    """Everything that is guessed about a table."""

    id: Guess
    layout: Layout
    roles: dict[str, Guess]
    """The guess for each config key of that kind that names a column."""
    proposals: list[Proposal] = field(default_factory=list)
    fallback: Proposal | None = None
    """An `as_of` to add only if preprocessing would fail, or would choose a later day."""

    def settings(self) -> dict[str, Any]:
        """Return the config's `data` section, without its source."""
        of_kind: dict[str, Any] = {role: guess.name for role, guess in self.roles.items()}
        data: dict[str, Any] = {"id": self.id.name, self.layout.key: of_kind}
        for proposal in self.proposals:
            if proposal.applied:
                (of_kind if proposal.in_kind else data)[proposal.key] = proposal.value
        return data
