"""A split as tensors in memory: parsed and coded once, however many epochs follow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from churncore.arrays import Floats
from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.labels import build_labels
from churncore.manifest import Manifest, SplitName, Summary
from churncore.observations import Observations
from churncore.parallel import ordered_map
from churncore.records import feature_fields
from churncore.schema import ID, LABELS
from trainer.encoding import Coding

LONGEST_RUN = 16
_RECORDS_AT_ONCE = 4096


class Tensors(NamedTuple):
    """What training needs, with a row for each observation."""

    numbers: tf.Tensor
    codes: tf.Tensor
    labels: tf.Tensor
    """Survival less failure, in float16. The two are never both set, so this loses nothing."""
    customers: tf.Tensor
    """A hash of the id, which keeps a customer's rows in one fold."""


Block = tuple[Tensors, tf.Tensor]


@dataclass(frozen=True)
class Dataset:
    """Rows in a random order, and then at least one whole run of padding, which has no labels."""

    tensors: Tensors
    rows: int
    label_sums: Floats
    """The `[survival | failure]` labels summed over the rows."""

    @property
    def events(self) -> int:
        """How many left within the grid."""
        return round(float(np.split(self.label_sums, 2)[1].sum()))


def unpacked(labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A dataset's labels as survival and failure, each of shape (intervals, rows)."""
    values = tf.transpose(tf.cast(labels, tf.float32))
    return tf.nn.relu(values), tf.nn.relu(-values)


def _packed(coding: Coding, features: Mapping[str, Any]) -> Block:
    """The features of some records, ids and labels among them, as tensors; and the labels' sum."""
    survived, failed = tf.split(features[LABELS], 2, axis=1)
    customers = tf.cast(tf.strings.to_hash_bucket_fast(features[ID], 2**31 - 1), tf.int32)
    tensors = Tensors(*coding.call(features), tf.cast(survived - failed, tf.float16), customers)
    return tensors, tf.reduce_sum(tf.cast(features[LABELS], tf.float64), axis=0)


def _gathered(blocks: Iterable[Block], rows: int, manifest: Manifest) -> Dataset:
    """Blocks that have this many rows in all, as one dataset."""
    padded, intervals = (-(-rows // LONGEST_RUN) + 1) * LONGEST_RUN, len(manifest.intervals)
    arrays: list[np.ndarray] = [
        np.zeros((padded, len(manifest.table.keys("number"))), np.float32),
        np.zeros((padded, len(manifest.table.keys("category"))), np.int32),
        np.zeros((padded, intervals), np.float16),
        np.zeros(padded, np.int32),
    ]
    places = np.random.default_rng(0).permutation(rows)
    first, label_sums = 0, np.zeros(2 * intervals)
    for tensors, sums in blocks:
        last = first + len(tensors.labels)
        for index, values in enumerate(tensors):
            arrays[index][places[first:last]] = values
        first, label_sums = last, label_sums + np.asarray(sums)
    if first != rows:
        raise ValueError(f"{first} rows came where {rows} were due")
    # Each array is let go as soon as it is copied, so the data is never held twice.
    tensors = Tensors(*(tf.constant(arrays.pop(0)) for _ in Tensors._fields))
    return Dataset(tensors, rows, label_sums)


def from_observations(pieces: Sequence[Observations], manifest: Manifest) -> Dataset:
    """A split that is in memory."""
    coding, keys = Coding(manifest), [ID, *feature_fields(manifest.table)]

    def block(some: Observations) -> Block:
        features = {
            key: tf.constant(some.batch[key].to_numpy(zero_copy_only=False)) for key in keys
        }
        labels = build_labels(some.entry, some.duration, some.event, manifest.intervals)
        return _packed(coding, features | {LABELS: labels})

    return _gathered(ordered_map(block, filter(len, pieces)), sum(map(len, pieces)), manifest)


def from_records(folder: str, summary: Summary, split: SplitName) -> Dataset:
    """A split in a folder of records."""
    manifest, rows = summary.manifest(), summary.splits[split].rows
    coding, fields = Coding(manifest), feature_fields(summary.table)
    wanted = {key: tf.io.FixedLenFeature([], field.dtype) for key, field in fields.items()}
    wanted[ID] = tf.io.FixedLenFeature([], tf.string)
    wanted[LABELS] = tf.io.FixedLenFeature([2 * len(summary.intervals)], tf.float32)
    parse = tf.autograph.experimental.do_not_convert(
        lambda examples: _packed(coding, tf.io.parse_example(examples, wanted))
    )

    def blocks() -> Iterator[Block]:
        paths = tf.constant(summary.paths(folder, split), tf.string)
        records = tf.data.TFRecordDataset(paths, buffer_size=1 << 20).batch(_RECORDS_AT_ONCE)
        with progress(f"Reading {split} records", rows, "rows") as advance:
            for block in records.prefetch(2).map(parse, num_parallel_calls=2).as_numpy_iterator():
                advance(len(block[0].labels), "")
                yield block

    try:
        return _gathered(blocks(), rows, manifest)
    except (tf.errors.OpError, ValueError) as error:
        raise ChurncastError(
            f"The {split} records in {folder} are damaged or cut short. "
            "Run `churncast preprocess` again."
        ) from error
