"""Python functions as TensorFlow graphs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf


def traced(function: Callable[..., Any], *signature: Any, compiled: bool = False) -> Any:
    """The function as a graph, which XLA compiles on request."""
    # TensorFlow counts traces by source line, so a fifth model in one process would draw a warning
    # about retracing. A partial has no source line.
    return tf.function(partial(function), signature or None, autograph=False, jit_compile=compiled)
