"""A split as tensors: parsed and coded once, however many epochs follow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from churncore import storage
from churncore.arrays import Floats
from churncore.console import progress
from churncore.labels import build_labels
from churncore.manifest import Manifest, SplitName, Summary, cut_short
from churncore.observations import Observations
from churncore.parallel import ordered_map
from churncore.records import feature_fields
from churncore.schema import EVENT, ID, LABELS
from trainer.chunks import Chunk, Tensors, shuffled
from trainer.encoding import Coding, as_tensors
from trainer.team import Team

_RECORDS_AT_ONCE = 2048
_SIGNS_OF_DAMAGE = (
    tf.errors.DataLossError,
    tf.errors.InvalidArgumentError,
    tf.errors.NotFoundError,
    ValueError,
    FileNotFoundError,
)


class Block(NamedTuple):
    """Some rows on their way into a dataset."""

    tensors: Tensors
    hashes: tf.Tensor
    label_sums: tf.Tensor


@dataclass(frozen=True)
class Dataset:
    """A split. Every worker has the same number of chunks."""

    chunks: list[Chunk]
    rows: int
    """Those that this worker holds."""
    total_rows: int
    label_sums: Floats
    """The `[survival | failure]` labels summed over all workers' rows."""
    checksum: int
    team: Team

    @property
    def events(self) -> int:
        """How many left within the grid."""
        return round(float(np.split(self.label_sums, 2)[1].sum()))


def unpacked(labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A dataset's labels as survival and failure, each of shape (intervals, rows)."""
    values = tf.transpose(tf.cast(labels, tf.float32))
    return tf.nn.relu(values), tf.nn.relu(-values)


def _packed(coding: Coding, features: Mapping[str, Any], weights: tuple[float, float]) -> Block:
    """From the features of some records, ids and labels among them."""
    labels = features[LABELS]
    if weights != (1, 1):  # The loss is linear in the labels, so this weighs each row's loss.
        labels *= tf.gather(tf.constant(weights, tf.float32), features[EVENT])[:, None]
    survived, failed = tf.split(labels, 2, axis=1)
    customers = tf.cast(tf.strings.to_hash_bucket_fast(features[ID], 2**31 - 1), tf.int32)
    tensors = Tensors(*coding.call(features), tf.cast(survived - failed, tf.float16), customers)
    hashes = tf.bitcast(tf.fingerprint(features[LABELS]), tf.int64)
    for tensor in (customers, *(matrix for matrix in tensors[:2] if matrix.shape[1])):
        hashes = tf.bitwise.bitwise_xor(hashes, tf.bitcast(tf.fingerprint(tensor), tf.int64))
    return Block(tensors, hashes, tf.reduce_sum(tf.cast(labels, tf.float64), axis=0))


def _gathered(blocks: Iterable[Block], total_rows: int, manifest: Manifest, team: Team) -> Dataset:
    """This worker's blocks as one dataset. All workers' together have `total_rows`."""
    intervals = len(manifest.intervals)
    layout = np.dtype(
        [
            ("hash", np.int64),
            ("numbers", np.float32, (len(manifest.table.keys("number")),)),
            ("codes", np.int32, (len(manifest.table.keys("category")),)),
            ("customers", np.int32),
            ("labels", np.float16, (intervals,)),
        ],
        align=True,
    )
    label_sums, checksum = np.zeros(2 * intervals), np.zeros(1, np.uint32)

    def packed(block: Block) -> np.ndarray:
        rows = np.empty(len(block.hashes), layout)
        for name, values in (("hash", block.hashes), *block.tensors._asdict().items()):
            rows[name] = values
        label_sums[:] += np.asarray(block.label_sums)
        checksum[:] += rows["hash"].astype(np.uint32).sum(dtype=np.uint32)
        return rows

    chunks = shuffled(map(packed, blocks), layout, total_rows // team.size)
    if team.total(rows := sum(chunk.rows for chunk in chunks)) != total_rows:
        raise ValueError(f"{total_rows} rows were due")
    return Dataset(
        chunks, rows, total_rows, team.total(label_sums), int(team.total(checksum)[0]), team
    )


def from_observations(pieces: Sequence[Observations], manifest: Manifest) -> Dataset:
    """A split that is in memory."""
    coding, keys = Coding(manifest), [ID, *feature_fields(manifest.table)]

    def block(some: Observations) -> Block:
        features = as_tensors(some, keys)
        labels = build_labels(some.entry, some.duration, some.event, manifest.intervals)
        return _packed(
            coding, features | {LABELS: labels, EVENT: some.event.astype(int)}, manifest.weights
        )

    return _gathered(
        ordered_map(block, filter(len, pieces)), sum(map(len, pieces)), manifest, Team()
    )


def from_records(folder: str, summary: Summary, split: SplitName, team: Team) -> Dataset:
    """This worker's share of a split in a folder of records."""
    manifest, rows = summary.manifest(), summary.splits[split].rows
    coding, fields = Coding(manifest), feature_fields(summary.table)
    wanted = {key: tf.io.FixedLenFeature([], field.dtype) for key, field in fields.items()}
    wanted[ID] = tf.io.FixedLenFeature([], tf.string)
    wanted[EVENT] = tf.io.FixedLenFeature([], tf.int64)
    wanted[LABELS] = tf.io.FixedLenFeature([2 * len(summary.intervals)], tf.float32)
    parse = tf.autograph.experimental.do_not_convert(
        lambda examples: _packed(coding, tf.io.parse_example(examples, wanted), manifest.weights)
    )

    # With fewer files than workers, each reads all of them and keeps its share of the records.
    files = summary.paths(folder, split)
    by_file = len(files) >= team.size

    def blocks(paths: list[str]) -> Iterator[Block]:
        records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), buffer_size=1 << 18)
        records = records if by_file else records.shard(team.size, team.index)
        parsed = records.batch(_RECORDS_AT_ONCE).prefetch(2).map(parse, num_parallel_calls=2)
        with progress(f"Reading {split} records", rows // team.size, "rows") as advance:
            for block in parsed.as_numpy_iterator():
                advance(len(block.hashes), "")
                yield block

    try:
        with storage.local_copies(files[team.index :: team.size] if by_file else files) as paths:
            return _gathered(blocks(paths), rows, manifest, team)
    except _SIGNS_OF_DAMAGE as error:
        raise cut_short(folder, split) from error
    except tf.errors.OpError as error:
        raise OSError(f"The {split} records in {folder} cannot be read: {error.message}") from None
