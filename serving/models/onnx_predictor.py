"""Running `model.onnx` with ONNX Runtime, to turn observations into survival curves."""

from copy import copy
from typing import Self

import numpy as np
import onnxruntime

from churncore.arrays import Floats
from churncore.artifacts.category_codes import category_codes
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.onnx_network import (
    CAUSE_SHARES,
    CODES,
    LOG_SURVIVAL,
    MEMBER_LOG_SURVIVAL,
    NUMBERS,
)
from churncore.outcomes.observations import Observations
from churncore.survival.curves import Curves
from churncore.survival.predictor import EncodedFeatures

_ROWS_AT_ONCE = 1024  # Few enough that a layer's output stays in the processor's cache.
# Rows left over after whole vectors take another code path, which rounds differently. Padding
# gives a customer the very same figures alone as among others.
_ROWS_IN_A_VECTOR = 16


class OnnxPredictor:
    """A `Predictor` that needs no TensorFlow. Several threads may use one at once.

    Args:
        network: The contents of `model.onnx`.
        manifest: The model's manifest.
    """

    def __init__(self, network: bytes, manifest: Manifest) -> None:
        self.network, self.manifest = network, manifest
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Callers share whole batches out between the cores.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        self._options = onnxruntime.RunOptions()
        self._options.only_execute_path_to_fetches = True
        self._inputs = [one.name for one in self._session.get_inputs()]
        # A migrated network takes a fixed number of rows.
        rows = self._session.get_inputs()[0].shape[0]
        self._multiple, self._most = (
            (rows, rows) if isinstance(rows, int) else (_ROWS_IN_A_VECTOR, _ROWS_AT_ONCE)
        )
        self._vocabularies = {
            key: list(manifest.statistics.categories[key])
            for key in manifest.table.keys("category")
        }
        self._codes = {key: category_codes(values) for key, values in self._vocabularies.items()}

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, Manifest]]:
        return type(self), (self.network, self.manifest)

    def with_manifest(self, manifest: Manifest) -> Self:
        """Return the same network under another manifest, such as one with other horizons."""
        predictor = copy(self)
        predictor.manifest = manifest
        return predictor

    def __copy__(self) -> Self:
        """Share the session, which `__reduce__` would build anew."""
        predictor = object.__new__(type(self))
        vars(predictor).update(vars(self))
        return predictor

    def encode(self, observations: Observations) -> EncodedFeatures:
        """Encode the features as matrices. Each distinct category value is looked up only once."""
        codes = np.empty((len(observations), len(self._codes)), np.int32)
        for index, (key, known) in enumerate(self._codes.items()):
            column, unseen = observations.batch[key], len(self._vocabularies[key])
            distinct = [known.get(text.lower(), unseen) for text in column.dictionary.to_pylist()]
            codes[:, index] = np.array(distinct, np.int32).take(column.indices.to_numpy())
        return EncodedFeatures(observations.numbers(self.manifest.table.keys("number")), codes)

    def curves(self, features: EncodedFeatures) -> Curves:
        """Each customer's curve on the model's grid, with the shares of any causes."""
        names = [LOG_SURVIVAL, CAUSE_SHARES] if self.manifest.table.causes else [LOG_SURVIVAL]
        return Curves.on_grid(self.manifest.intervals, *self._run(names, features))

    def member_log_survival(self, features: EncodedFeatures) -> Floats:
        """Each ensemble member's log S on the grid, shape (members, intervals, customers)."""
        return self._run([MEMBER_LOG_SURVIVAL], features)[0]

    def _run(self, names: list[str], features: EncodedFeatures) -> list[Floats]:
        matrices = {NUMBERS: features.numbers, CODES: features.codes}
        rows, results = len(features.numbers), []
        for first in range(0, max(rows, 1), self._most):
            blocks = {name: matrices[name][first : first + self._most] for name in self._inputs}
            inputs = {name: _padded(block, self._multiple) for name, block in blocks.items()}
            results.append(self._session.run(names, inputs, self._options))
        return [np.concatenate(own, axis=-1)[..., :rows] for own in zip(*results, strict=True)]


def _padded(block: np.ndarray, multiple: int) -> np.ndarray:
    short = -len(block) % multiple if len(block) else multiple
    padding = np.zeros((short, block.shape[1]), block.dtype)
    return np.concatenate([block, padding]) if short else block
