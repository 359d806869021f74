"""Writing a model's files, so that a reader never sees a mix of two models."""

from collections.abc import Mapping

from churncore.artifacts.json_files import as_json
from churncore.artifacts.manifest import (
    MANIFEST,
    ONNX_MODEL,
    SAVED_MODEL,
    Manifest,
    network_checksum,
)
from churncore.artifacts.onnx_network import checksum_of
from churncore.io import storage
from churncore.io.atomic import atomic_write


def write_folder(folder: str, files: Mapping[str, bytes], index: str) -> None:
    """Replace a folder's contents, local or at `gs://`. The file named `index` moves last."""
    with atomic_write(folder) as staging:
        for name, content in files.items():
            with storage.create(storage.join(staging.folder, name)) as file:
                file.write(content)
        staging.publish_folder(list(files), index)


def write_model(folder: str, files: Mapping[str, bytes], manifest: Manifest) -> None:
    """Write a model's networks, given as contents by path, and a manifest with their checksums."""
    checksums = {
        "network": saved_checksum(files),
        "onnx": checksum_of(files[ONNX_MODEL]),
    }
    text = as_json(manifest.model_copy(update=checksums))
    write_folder(folder, {**files, MANIFEST: text.encode()}, MANIFEST)


def saved_checksum(files: Mapping[str, bytes]) -> str:
    """Return the checksum of the SavedModel among a folder's files."""
    return network_checksum(lambda name: files[f"{SAVED_MODEL}/{name}"])


def read_saved_model(folder: str) -> dict[str, bytes]:
    """Return the files of a folder's SavedModel, as contents by their path within the folder."""
    names = (f"{SAVED_MODEL}/{n}" for n in storage.files_in(storage.join(folder, SAVED_MODEL)))
    return {name: storage.read_bytes(storage.join(folder, name)) for name in names}
