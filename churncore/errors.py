"""Errors that the user can fix, and helpers for writing their messages."""

import difflib
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import quote

_NAMES_SHOWN = 25
# A password stands before the last @ of a URL, or in a parameter. Ports and `${NAME}` are none.
_PASSWORD = re.compile(
    r"(://[^:/\s]*:)(?!\$\{\w+\}@|\d+(?:[/?#\s]|$))(.+?)(?=@[^@?\s]*(?:[?\s]|$))"
    r"|([?&;]\w*(?:password|pwd|token|secret)=)(?!\$\{\w+\})([^&;#\s]+)",
    re.IGNORECASE,
)


class ChurncastError(ValueError):
    """Bad input or config. The message says what is wrong and how to fix it."""

    exit_status = 2

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class MissingExtraError(ModuleNotFoundError):
    """An optional dependency is not installed."""


def without_passwords(text: str) -> str:
    """Replace the password of each URL in the text with asterisks."""
    return _PASSWORD.sub(r"\1\3***", text)


def with_escaped_password(url: str) -> str:
    """Escape any `@`, `/` or space in a URL's password, which a driver would misread and echo."""
    return _PASSWORD.sub(lambda m: m[1] + quote(m[2], safe="%") if m[1] else m[0], url)


def passwords_in(url: str) -> list[str]:
    """Return what `without_passwords` hides."""
    return [match[2] or match[4] for match in _PASSWORD.finditer(url)]


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the valid name closest to `name`, or lists the choices."""
    by_case = {option.casefold(): option for option in valid}
    if nearest := difflib.get_close_matches(name.casefold(), by_case, n=1):
        return f"Did you mean {by_case[nearest[0]]!r}?"
    shown = ", ".join(shortened(option) for option in list(by_case.values())[:_NAMES_SHOWN])
    return f"The choices are: {shown}{', ...' if len(by_case) > _NAMES_SHOWN else '.'}"


def shortened(value: object) -> str:
    """Quote a user's value for a message, cutting it to at most 60 characters."""
    text = "" if value is None else without_passwords(str(value))
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


@contextmanager
def requires_extra(name: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that says to install the extra `name`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {error.name}. In the churncast folder, run: pip install ".[{name}]"'
        ) from None


@contextmanager
def unwrap_beam_errors() -> Iterator[None]:
    """Re-raise the original error in place of the one that a Beam runner wraps around it.

    This applies to a `ChurncastError`, an `OSError`, Ctrl-C and `SystemExit`. Any other error
    passes through unchanged.
    """
    # The runner would otherwise log a traceback before the error reaches us.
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
        expected = [link for link in chain if isinstance(link, kinds)]
        originals = [link for link in expected if "[while running" not in str(link)]
        if originals:
            raise originals[0] from None
        raise
    finally:
        logger.disabled = disabled
