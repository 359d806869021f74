"""The error that a user can cure."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_NAMES_SHOWN = 25


class ChurncastError(ValueError):
    """Bad input or config. The message names the cause and the cure."""


class MissingExtraError(ModuleNotFoundError):
    """An optional dependency is not installed."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists them."""
    by_case = {option.casefold(): option for option in valid}
    if nearest := difflib.get_close_matches(name.casefold(), by_case, n=1):
        return f"Did you mean {by_case[nearest[0]]!r}?"
    shown = ", ".join(shortened(option) for option in list(by_case.values())[:_NAMES_SHOWN])
    return f"The choices are: {shown}{', ...' if len(by_case) > _NAMES_SHOWN else '.'}"


def shortened(value: object) -> str:
    """A user's value, quoted and cut to fit in a message."""
    text = "" if value is None else str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Say which extra to install if an import fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {error.name}. In the churncast folder, run: pip install ".[{name}]"'
        ) from None


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise our own error, or a Ctrl-C, in place of what a pipeline runner wraps around it."""
    # The runner would first log a traceback of it.
    logger = logging.getLogger("apache_beam.runners.common")
    disabled, logger.disabled = logger.disabled, True
    try:
        yield
    except BaseException as error:
        chain: list[BaseException] = [error]
        while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
            chain.append(cause)
        # A runner re-raises the same type with its step's name added to the message.
        kinds = ChurncastError | OSError | KeyboardInterrupt | SystemExit
        ours = [link for link in chain if isinstance(link, kinds)]
        plain = [link for link in ours if "[while running" not in str(link)]
        if plain:
            raise plain[0] from None
        raise
    finally:
        logger.disabled = disabled
