"""Letting Arrow's threads finish with a CSV reader before Python exits.

A background thread may be the last to hold a reader. It needs the GIL to release the reader's
Python callbacks, and once Python is shutting down it never gets it. The process would then hang,
waiting for that thread.
"""

import atexit
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

_PAUSE, _MOST_PAUSES = 0.002, 500  # seconds, and a count

_callbacks = WeakSet[Callable[..., Any]]()


def await_release_at_exit(callback: Callable[..., Any]) -> None:
    """Delay the exit, by a second at most, until Arrow has let go of a closed reader's callback."""
    _callbacks.add(callback)


@atexit.register
def _wait() -> None:
    for _ in range(_MOST_PAUSES):
        is_released = not _callbacks
        time.sleep(_PAUSE)  # After the callback, the reader still has its stream to release.
        if is_released:
            return
