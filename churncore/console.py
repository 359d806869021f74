"""Notes, progress bars and error messages for the user, all written to standard error."""

import atexit
import gc
import io
import logging
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from churncore.errors import ChurncastError, MissingExtraError, without_passwords
from churncore.unused_imports import skip_unused_imports

_SECONDS_BETWEEN_LINES, _OBJECTS_BETWEEN_COLLECTIONS = 10, 200_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

log = logging.getLogger("churncast")


class _StandardError(logging.Handler):
    """A log handler that prints to standard error.

    It looks up `sys.stderr` for each record, since progress bars and notebooks replace that stream.
    On a Beam worker, the record goes to the handler that sends it to the job's logs instead.
    """

    def emit(self, record: logging.LogRecord) -> None:
        for handler in logging.getLogger().handlers:
            if type(handler).__module__.startswith("apache_beam."):
                handler.handle(record)
                return
        print(printable(record.getMessage()), file=sys.stderr)


log.addHandler(_StandardError())
log.setLevel(log.level or logging.INFO)
log.propagate = False


def printable(text: str) -> str:
    """Replace control characters with `?`, so that text from a file cannot control a terminal."""
    return _CONTROL_CHARACTERS.sub("?", text)


def note(text: str) -> None:
    """Log a message for the user. It goes to standard error, apart from the command's results."""
    log.info("%s", without_passwords(text))


@contextmanager
def progress(title: str, total: int | None, unit: str) -> Iterator[Callable[[int, str], None]]:
    """Show the progress of a task: a bar on a terminal, and otherwise an occasional log line.

    Args:
        title: The name of the task.
        total: How many units the task has, or None if that is unknown.
        unit: What is counted, such as "rows".

    Yields:
        A function `advance(amount, detail)`, which adds `amount` to the count and shows the text
        `detail` beside it.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    # Two bars at once would overwrite each other.
    is_main = threading.current_thread() is threading.main_thread()
    live = console.is_terminal and log.isEnabledFor(logging.INFO) and is_main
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
    """Silence TensorFlow's start-up messages. Call this before TensorFlow is imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself at any log level, and the compiled network does not use it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


@contextmanager
def command() -> Iterator[None]:
    """Wrap a command-line command: silence library logs and turn failures into exit statuses.

    An error that the user can fix (bad input, a missing extra, an `OSError`) is printed without a
    traceback and exits with status 2. SIGINT and SIGTERM exit with 128 plus the signal's number.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(handlers=[logging.NullHandler()])
    # Importing TensorFlow creates a million objects, which the garbage collector would otherwise
    # scan repeatedly.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # After each matrix product, idle BLAS threads would spin on the cores that other work needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The user's other projects may use another.
    skip_unused_imports()
    signals_received: list[int] = []

    def stop(number: int, _: object) -> None:
        signals_received.append(number)
        raise KeyboardInterrupt

    # A scheduler's SIGTERM must run the same clean-up as Ctrl-C.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        yield
    except BaseException as error:
        if signals_received:  # A library may have turned the interruption into an error of its own.
            raise SystemExit(128 + signals_received[0]) from None
        if not isinstance(error, ChurncastError | MissingExtraError | OSError):
            raise
        message = printable(str(error))
        if "No space left" in message:
            message += (
                "\nThe disk of the output, or of temporary files, is full. Free it, and run again."
            )
        print(message, file=sys.stderr)
        raise SystemExit(getattr(error, "exit_status", 2)) from None
