"""Loading a split as tensors. Rows are parsed and encoded once, however many epochs follow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from churncore.arrays import Floats
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.records import (
    OUTCOME_FIELDS,
    Field,
    cause_fields,
    feature_fields,
    parsing_spec,
)
from churncore.artifacts.summary import SplitName, Summary, damaged_records_error
from churncore.console import progress
from churncore.execution.parallel import ordered_map
from churncore.io import storage
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import CAUSE, EVENT, ID, LABELS
from trainer.data.outcome_sample import OUTCOME_KEYS, OutcomeSample
from trainer.data.shuffle import Chunk, Tensors, shuffled
from trainer.layers.feature_coding import FeatureCoding
from trainer.loop.distributed import Cluster
from trainer.tracing import traced

_RECORDS_AT_ONCE = 2048
_SIGNS_OF_DAMAGE = (
    tf.errors.DataLossError,
    tf.errors.InvalidArgumentError,
    tf.errors.NotFoundError,
    ValueError,
    FileNotFoundError,
)


class Block(NamedTuple):
    """A batch of encoded rows, before they are shuffled into a dataset's chunks."""

    tensors: Tensors
    hashes: tf.Tensor
    """A hash of each row's contents, which sets its place in the shuffled order."""
    label_sums: tf.Tensor
    """The `[survival | failure]` labels summed over the rows, shape (2 * intervals,)."""
    outcomes: tf.Tensor
    """The columns of `OUTCOME_KEYS`, shape (rows, 4)."""


@dataclass(frozen=True)
class Dataset:
    """One worker's share of a split, as shuffled chunks. Every worker has as many chunks."""

    chunks: list[Chunk]
    rows: int
    """The number of rows that this worker holds."""
    total_rows: int
    """The number of rows over all workers."""
    label_sums: Floats
    """The `[survival | failure]` labels summed over all workers' rows."""
    cause_sums: Floats
    """The failure labels summed over all workers' rows of each cause, shape (causes, intervals)."""
    checksum: int
    """A checksum of all workers' rows, by which a checkpoint recognises its data."""
    cluster: Cluster
    sample: OutcomeSample | None
    """A sample of this worker's rows with their outcomes, or None if it has no rows."""

    @property
    def events(self) -> int:
        """The count of events within the time grid, over all workers and with sampling weights."""
        return round(float(np.split(self.label_sums, 2)[1].sum()))


def as_tensors(rows: Observations, keys: Iterable[str]) -> dict[str, tf.Tensor]:
    """Convert the named columns to tensors of shape (rows,), as `FeatureCoding` takes them."""
    return {key: tf.constant(rows.batch[key].to_numpy(zero_copy_only=False)) for key in keys}


def unpacked(labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Split a dataset's packed labels into survival and failure, each (intervals, rows)."""
    values = tf.transpose(tf.cast(labels, tf.float32))
    return tf.nn.relu(values), tf.nn.relu(-values)


def _packed(
    coding: FeatureCoding, features: Mapping[str, Any], weights: tuple[float, float]
) -> Block:
    """Encode a batch of parsed records, with their ids, outcomes and labels, as a `Block`.

    `weights` are the sampling weights of a row without an event and of a row with one.
    """
    labels = features[LABELS]
    if weights != (1, 1):  # The loss is linear in the labels, so this weighs each row's loss.
        labels *= tf.gather(tf.constant(weights, tf.float32), features[EVENT])[:, None]
    survived, failed = tf.split(labels, 2, axis=1)
    customers = tf.cast(tf.strings.to_hash_bucket_fast(features[ID], 2**31 - 1), tf.int32)
    causes = tf.fill(tf.shape(customers), -1)
    if CAUSE in features:
        causes = tf.cast(tf.where(tf.math.is_nan(features[CAUSE]), -1.0, features[CAUSE]), tf.int32)
    packed = tf.cast(survived - failed, tf.float16)
    tensors = Tensors(*coding.call(features), packed, customers, causes)
    hashes = tf.bitcast(tf.fingerprint(features[LABELS]), tf.int64)
    for tensor in (customers, *(matrix for matrix in tensors[:2] if matrix.shape[1])):
        hashes = tf.bitwise.bitwise_xor(hashes, tf.bitcast(tf.fingerprint(tensor), tf.int64))
    hashes += tf.cast(causes + 1, tf.int64)
    outcomes = tf.stack([tf.cast(features[key], tf.float32) for key in OUTCOME_KEYS], axis=1)
    return Block(tensors, hashes, tf.reduce_sum(tf.cast(labels, tf.float64), axis=0), outcomes)


def _gathered(
    blocks: Iterable[Block], total_rows: int, manifest: Manifest, cluster: Cluster
) -> Dataset:
    """Shuffle this worker's blocks into a dataset, checking that the cluster has `total_rows`."""
    intervals = len(manifest.intervals)
    layout = np.dtype(
        [
            ("hash", np.int64),
            ("numbers", np.float32, (len(manifest.table.keys("number")),)),
            ("codes", np.int32, (len(manifest.table.keys("category")),)),
            ("customers", np.int32),
            ("causes", np.int32),
            ("labels", np.float16, (intervals,)),
        ],
        align=True,
    )
    label_sums, checksum = np.zeros(2 * intervals), np.zeros(1, np.uint32)
    cause_sums = np.zeros((len(manifest.table.causes), intervals))
    samples: list[OutcomeSample] = []

    def packed(block: Block) -> np.ndarray:
        rows = np.empty(len(block.hashes), layout)
        for name, values in (("hash", block.hashes), *block.tensors._asdict().items()):
            rows[name] = values
        label_sums[:] += np.asarray(block.label_sums)
        for code, sums in enumerate(cause_sums):
            sums -= (
                rows["labels"][rows["causes"] == code].astype(np.float32).clip(max=0).sum(axis=0)
            )
        checksum[:] += rows["hash"].astype(np.uint32).sum(dtype=np.uint32)
        columns = (rows[name] for name in ("hash", "numbers", "codes", "customers"))
        whole = OutcomeSample._make([*columns, np.asarray(block.outcomes)])
        samples.append(whole.thinned(total_rows // cluster.size))
        return rows

    chunks = shuffled(map(packed, blocks), layout, total_rows // cluster.size)
    if cluster.total(rows := sum(chunk.rows for chunk in chunks)) != total_rows:
        raise ValueError(f"{total_rows} rows were due")
    return Dataset(
        chunks,
        rows,
        total_rows,
        cluster.total(label_sums),
        cluster.total(cause_sums) if cause_sums.size else cause_sums,
        int(cluster.total(checksum)[0]),
        cluster,
        OutcomeSample.joined(samples) if samples else None,
    )


def from_observations(pieces: Sequence[Observations], manifest: Manifest) -> Dataset:
    """Build a dataset from batches of observations in memory, for a single worker."""
    coding, keys = FeatureCoding.of(manifest.fitted_features), [ID, *feature_fields(manifest.table)]

    def block(piece: Observations) -> Block:
        features = as_tensors(piece, [*keys, *OUTCOME_KEYS, *cause_fields(manifest.table)])
        labels = piece.labels(manifest.intervals)
        return _packed(
            coding, features | {LABELS: labels, EVENT: piece.event.astype(int)}, manifest.weights
        )

    return _gathered(
        ordered_map(block, filter(len, pieces)), sum(map(len, pieces)), manifest, Cluster()
    )


@lru_cache(maxsize=1)
def _parser(manifest_json: str) -> Any:
    """Build the graph from serialized records to a `Block`. It is traced once for all splits.

    The manifest comes as JSON, since the cache needs a key that can be hashed.
    """
    manifest = Manifest.model_validate_json(manifest_json)
    coding, fields = FeatureCoding.of(manifest.fitted_features), feature_fields(manifest.table)
    fields |= {ID: Field("string"), EVENT: Field("int64"), **cause_fields(manifest.table)}
    fields = {key: OUTCOME_FIELDS[key] for key in OUTCOME_KEYS} | fields
    fields[LABELS] = Field("float32", shape=(2 * len(manifest.intervals),))
    wanted = parsing_spec(fields, tf.io.FixedLenFeature)

    def parse(examples: tf.Tensor) -> Block:
        return _packed(coding, tf.io.parse_example(examples, wanted), manifest.weights)

    return traced(parse, tf.TensorSpec([None], tf.string)).get_concrete_function()


def from_records(folder: str, summary: Summary, split: SplitName, cluster: Cluster) -> Dataset:
    """Read this worker's share of one split from a folder of TFRecords.

    Raises:
        ChurncastError: The records are missing, damaged or cut short.
        OSError: They cannot be read for another reason.
    """
    manifest, rows = summary.manifest(), summary.splits[split].rows
    parse = _parser(manifest.model_dump_json())

    # With fewer files than workers, each reads all of them and keeps its share of the records.
    files = summary.paths(folder, split)
    by_file = len(files) >= cluster.size

    def blocks(paths: list[str]) -> Iterator[Block]:
        records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), buffer_size=1 << 18)
        records = records if by_file else records.shard(cluster.size, cluster.index)
        with progress(f"Reading {split} records", rows // cluster.size, "rows") as advance:
            for block in ordered_map(parse, records.batch(_RECORDS_AT_ONCE)):
                advance(len(block.hashes), "")
                yield block

    try:
        with storage.local_copies(
            files[cluster.index :: cluster.size] if by_file else files
        ) as paths:
            return _gathered(blocks(paths), rows, manifest, cluster)
    except _SIGNS_OF_DAMAGE as error:
        raise damaged_records_error(folder, split) from error
    except tf.errors.OpError as error:
        raise OSError(f"The {split} records in {folder} cannot be read: {error.message}") from None
