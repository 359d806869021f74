"""Matching a decision's save rates and costs to the model's causes."""

from churncore.errors import ChurncastError, suggestion
from churncore.outcomes.causes import OTHER, cause_name


def for_each_cause[T](setting: dict[str, T], causes: list[str], key: str) -> list[T]:
    """List a setting's value for each cause. That of `other` stands for any that is not named.

    Raises:
        ChurncastError: It names a cause that the model lacks, or leaves one out.
    """
    if not causes:
        raise ChurncastError(
            f"decision.{key} is given by cause, but the model has none. Give one value, or train "
            "with a `cause` column that has several common values."
        )
    named = {cause_name(name): value for name, value in setting.items()}
    if unknown := [name for name in named if name not in (*causes, OTHER)]:
        raise ChurncastError(
            f"decision.{key}: the model has no cause {unknown[0]!r}. "
            f"{suggestion(unknown[0], causes)}"
        )
    if OTHER not in named and (missing := [cause for cause in causes if cause not in named]):
        raise ChurncastError(f"decision.{key} has no value for the cause {missing[0]!r}. Add one.")
    return [named[cause if cause in named else OTHER] for cause in causes]
