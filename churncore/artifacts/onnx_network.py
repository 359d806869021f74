"""`model.onnx`, the network that serving runs: its inputs and outputs, and how it is made.

It takes `numbers` (float32) and `codes` (int32), each with a row for each customer. Among the
numbers, NaN is a missing value and infinity stands for the average. The code of an unseen value
likewise stands for the average. The outputs have the customers as their last axis.
"""

import hashlib
import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

NUMBERS, CODES = "numbers", "codes"
LOG_SURVIVAL = "log_survival"
"""The log of the members' mean survival at each upper edge, shape (intervals, customers)."""
MEMBER_LOG_SURVIVAL = "member_log_survival"
"""The same for each member, shape (members, intervals, customers)."""
CAUSE_SHARES = "cause_shares"
"""Only with causes: their shares of the departures, shape (causes, intervals, customers)."""
_OPSET = 18


def checksum_of(network: bytes) -> str:
    """Return the checksum that a manifest keeps of its `model.onnx`."""
    return hashlib.sha256(network).hexdigest()[:16]


def converted(function: Any, signature: Any, tf2onnx: Any) -> bytes:
    """Convert a `tf.function`, with its weights, to the contents of an ONNX file.

    Args:
        function: It takes the numbers and the codes, and returns the outputs by name.
        signature: Their two `TensorSpec`s.
        tf2onnx: That module, which is passed in since churncore does not import TensorFlow.
    """
    from onnx.helper import make_attribute

    # By default it turns a choice into a sum of products, through which a NaN would spread.
    handlers = {"SelectV2": (_keep_as_where, ["Where"]), "Expm1": (_expm1, [])}
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    logging.getLogger("tensorflow").addFilter(_is_not_about_tables)
    # To survive a failed optimisation it would copy the graph before each, which takes most of the
    # conversion's time.
    os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "false")
    model, _ = tf2onnx.convert.from_function(
        function, signature, _OPSET, custom_op_handlers=handlers
    )
    for node in _nodes(model.graph):
        if node.op_type == "Reshape":  # A model may have no numbers, and 0 must then mean 0.
            node.attribute.append(make_attribute("allowzero", 1))
    return bytes(model.SerializeToString())


def _is_not_about_tables(record: logging.LogRecord) -> bool:
    """TensorFlow warns that it cannot copy its list of lookup tables, which this graph lacks."""
    return "table_initializer" not in record.getMessage()


def _keep_as_where(*_: Any, **__: Any) -> None:
    """The inputs of the two operations agree, so only the name changes."""


def _expm1(graph: Any, node: Any, *_: Any) -> None:
    """ONNX has no expm1. As 2t / (1 - t), with t = tanh(x / 2), it stays exact near 0."""
    half = graph.make_const(f"{node.name}/half", np.array(0.5, np.float32)).output[0]

    def add(operation: str, *inputs: str) -> str:
        return str(graph.make_node(operation, list(inputs)).output[0])

    tanh = add("Tanh", add("Mul", node.input[0], half))
    node.type = "Div"
    graph.replace_inputs(node, [tanh, add("Sub", half, add("Mul", tanh, half))])


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
