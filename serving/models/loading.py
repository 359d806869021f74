"""Opening a model folder. TensorFlow is imported only to migrate a model of an earlier format."""

from functools import lru_cache

from churncore.artifacts.manifest import ONNX_MODEL, Manifest, read_manifest
from churncore.artifacts.onnx_network import checksum_of
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.io import storage
from serving.models.onnx_predictor import OnnxPredictor


def load_predictor(folder: str, manifest: Manifest) -> OnnxPredictor:
    """Load the model in a folder, to predict at the horizons and threshold of `manifest`.

    Raises:
        ChurncastError: The folder's network is missing, damaged, or not this manifest's.
    """
    if manifest.onnx is None:
        return OnnxPredictor(_migrated(folder, manifest.identity, manifest.network), manifest)
    path = storage.join(folder, ONNX_MODEL)
    try:
        network = storage.read_bytes(path)
    except FileNotFoundError:
        raise ChurncastError(f"{path} is missing. Train the model again.") from None
    if checksum_of(network) != manifest.onnx:
        raise ChurncastError(
            f"{path} is damaged, or is not this manifest's. Train the model again."
        )
    return OnnxPredictor(network, manifest)


@lru_cache(maxsize=2)
def _migrated(folder: str, *_identity: str | None) -> bytes:
    note(
        f"{folder} is from an earlier release, and takes seconds to convert at each start. To "
        "convert it once, run `churncast.load(folder).save(folder)` in Python."
    )
    from serving.models.migration import migrated_network

    return migrated_network(folder, read_manifest(folder))
