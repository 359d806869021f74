"""Turning Python functions into TensorFlow graphs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf


def traced(function: Callable[..., Any], *signature: Any, compiled: bool = False) -> Any:
    """Wrap a function in `tf.function`, without AutoGraph.

    Args:
        function: The function to trace.
        *signature: A `TensorSpec`, or a structure of them, for each argument. With none, the
            function is traced again for each new shape.
        compiled: Whether XLA compiles the graph.
    """
    # TensorFlow counts traces by source line, so a fifth model in one process would draw a warning
    # about retracing. A partial has no source line.
    return tf.function(partial(function), signature or None, autograph=False, jit_compile=compiled)
