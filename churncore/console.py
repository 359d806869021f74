"""Notes, progress and failures on standard error."""

import atexit
import gc
import io
import logging
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from churncore.errors import ChurncastError, MissingExtraError

_SECONDS_BETWEEN_LINES, _OBJECTS_BETWEEN_COLLECTIONS = 10, 200_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

log = logging.getLogger("churncast")


class _StandardError(logging.Handler):
    """Looks up `sys.stderr` at each note, since progress bars and notebooks replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


log.addHandler(_StandardError())
log.setLevel(log.level or logging.INFO)
log.propagate = False


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _CONTROL_CHARACTERS.sub("?", text)


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    log.info("%s", text)


@contextmanager
def progress(title: str, total: int | None, unit: str) -> Iterator[Callable[[int, str], None]]:
    """Give a function `advance(amount, detail)`: a bar on a terminal, else an occasional line."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    live = console.is_terminal and log.isEnabledFor(logging.INFO)
    bar = Progress(
        TextColumn(title, markup=False),
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=total)
    done, last_line = 0, time.monotonic()

    def advance(amount: int, detail: str) -> None:
        nonlocal done, last_line
        done += amount
        state = f"{done:,}{f' of {total:,}' if total else ''} {unit} {detail}".rstrip()
        bar.update(task, completed=done, description=state)
        if not live and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            note(f"{title}: {state}")
            last_line = time.monotonic()

    if live:
        with bar:
            yield advance
    else:
        yield advance


def quiet_tensorflow() -> None:
    """Keep TensorFlow's start-up notices off the screen. Call it before TensorFlow is imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself at any log level, and the compiled network does not use it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


@contextmanager
def command() -> Iterator[None]:
    """Run a command without the libraries' noise; a curable failure exits with status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(handlers=[logging.NullHandler()])
    # Importing TensorFlow makes a million objects, and the collector would walk them again and
    # again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    stopped: list[int] = []

    def stop(number: int, _: object) -> None:
        stopped.append(number)
        raise KeyboardInterrupt

    # A scheduler's SIGTERM clears up as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        yield
    except BaseException as error:
        if stopped:  # A library may have turned the interruption into an error of its own.
            raise SystemExit(128 + stopped[0]) from None
        if not isinstance(error, ChurncastError | MissingExtraError | OSError):
            raise
        full = "No space left" in str(error)
        cure = "\nThe disk of the output, or of temporary files, is full. Free it, and run again."
        print(printable(str(error)) + cure * full, file=sys.stderr)
        raise SystemExit(2) from None
