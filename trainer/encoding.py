"""Keras layers that turn raw features into the network's inputs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import keras
import numpy as np
import tensorflow as tf

from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.statistics import NumberStatistics
from churncore.values.flags import NO, YES

_CLIPPED_AT = 4.0  # standard deviations
# An input's scale sets how soon training uses it. A line should come before a ramp's bends,
# and a two-valued category should weigh as much as a z-score.
_RAMP_HEIGHT = 0.5
_ONE_HOT_HEIGHT = 2.0


class NumberEncoding(keras.layers.Layer):
    """Each number as a clipped z-score, ramps between quantiles, and a flag if it may be missing.

    A ramp rises across one quantile bin and is flat elsewhere, so a weighted sum of them is any
    piecewise-linear function of the number. All are centred, and a missing number is at the centre.
    """

    def __init__(self, statistics: Sequence[NumberStatistics], ramps: int) -> None:
        super().__init__()
        # A piece is clip((x - origin) * slope + shift, floor, ceiling).
        self._pieces = np.zeros((5, 1 + ramps, len(statistics)), np.float32)
        self.variance = 0.0
        for index, number in enumerate(statistics):
            slope = 1 / number.deviation if number.deviation else 0
            self._pieces[:, 0, index] = number.mean, slope, 0, -_CLIPPED_AT, _CLIPPED_AT
            self.variance += bool(slope)
            quantiles = np.asarray(number.quantiles)
            knots = np.unique(quantiles[np.linspace(1, len(quantiles) - 2, ramps + 1).astype(int)])
            for ramp, (lower, upper) in enumerate(pairwise(knots) if len(knots) > 2 else (), 1):
                slope = _RAMP_HEIGHT / (upper - lower)
                values = np.clip((quantiles - lower) * slope, 0, _RAMP_HEIGHT)
                mean = values.mean()
                self._pieces[:, ramp, index] = lower, slope, -mean, -mean, _RAMP_HEIGHT - mean
                self.variance += values.var()
        self._flagged = [index for index, number in enumerate(statistics) if number.missing]
        self.width = self._pieces[0].size + len(self._flagged)
        self.built = True

    def call(self, numbers: tf.Tensor) -> tf.Tensor:
        """From (numbers, rows) to (width, rows)."""
        origin, slope, shift, floor, ceiling = self._pieces[..., None]
        pieces = tf.maximum(tf.minimum((numbers - origin) * slope + shift, ceiling), floor)
        flat = tf.reshape(
            tf.where(tf.math.is_finite(numbers), pieces, 0.0), [origin.size, tf.shape(numbers)[1]]
        )
        flags = tf.gather(tf.math.is_nan(numbers), tf.constant(self._flagged, tf.int32))
        return tf.concat([flat, tf.cast(flags, tf.float32)], axis=0)


class CategoryLookup(keras.layers.Layer):
    """Text to a code: its rank among the kept values, or one past them for a rare or unseen value.

    Case and outer spaces do not matter.
    """

    def __init__(self, values: Sequence[str]) -> None:
        super().__init__()
        codes: dict[bytes, int] = {}
        for code, key in enumerate(self._plain(tf.constant(list(values), tf.string)).numpy()):
            codes.setdefault(key, code)
        if all(key.decode() in ("", *YES, *NO) for key in codes):
            # A flag is the same flag whether a file spells it yes, true or 1.
            for words in ([word.encode() for word in side] for side in (YES, NO)):
                for known in sorted(codes.keys() & words):
                    codes = dict.fromkeys(words, codes[known]) | codes
        # A table cannot be empty, and no trimmed text is a space.
        codes[b" "] = len(values)
        initializer = tf.lookup.KeyValueTensorInitializer(list(codes), list(codes.values()))
        self.table = tf.lookup.StaticHashTable(initializer, default_value=len(values))
        self.built = True

    def call(self, text: tf.Tensor) -> tf.Tensor:
        """From (rows,) texts to (rows,) codes."""
        distinct, indices = tf.unique(text)
        return tf.gather(self.table.lookup(self._plain(distinct)), indices)

    @staticmethod
    def _plain(text: tf.Tensor) -> tf.Tensor:
        return tf.strings.lower(tf.strings.strip(text), encoding="utf-8")


def as_tensors(rows: Observations, keys: Iterable[str]) -> dict[str, tf.Tensor]:
    """Some columns as `Coding` takes them."""
    return {key: tf.constant(rows.batch[key].to_numpy(zero_copy_only=False)) for key in keys}


class Coding(keras.layers.Layer):
    """Raw features by key as a matrix of numbers and a matrix of category codes."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.number_keys = manifest.table.keys("number")
        self.category_keys = manifest.table.keys("category")
        vocabularies = manifest.statistics.categories
        self.lookups = [CategoryLookup(list(vocabularies[key])) for key in self.category_keys]
        self.built = True

    def call(self, features: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """Both matrices have a row for each customer."""
        rows = tf.shape(next(iter(features.values())))[0]

        def matrix(columns: list[tf.Tensor], dtype: tf.DType) -> tf.Tensor:
            return tf.stack(columns, axis=1) if columns else tf.zeros([rows, 0], dtype)

        lookups = zip(self.category_keys, self.lookups, strict=True)
        return (
            matrix([features[key] for key in self.number_keys], tf.float32),
            matrix([lookup.call(features[key]) for key, lookup in lookups], tf.int32),
        )


class CategoryEncoding(keras.layers.Layer):
    """Each category's commonest values one-hot, centred so that an unseen value is the average."""

    MOST_VALUES = 32

    def __init__(self, vocabularies: Sequence[Mapping[str, int]]) -> None:
        super().__init__()
        self._shares = [
            np.array(list(counts.values())[: self.MOST_VALUES], np.float32)[:, None]
            / max(sum(counts.values()), 1)
            for counts in vocabularies
        ]
        self.variance = sum(_ONE_HOT_HEIGHT**2 * (s * (1 - s)).sum() for s in self._shares)
        self._unseen = [len(counts) for counts in vocabularies]
        self.width = sum(map(len, self._shares))
        self.built = True

    def call(self, codes: tf.Tensor) -> list[tf.Tensor]:
        """From (categories, rows) to a (values, rows) block for each category."""
        blocks = []
        for index, (shares, unseen) in enumerate(zip(self._shares, self._unseen, strict=True)):
            own = codes[index]
            hot = tf.cast(own == np.arange(len(shares), dtype=np.int32)[:, None], tf.float32)
            blocks.append(tf.where(own == unseen, 0.0, (hot - shares) * _ONE_HOT_HEIGHT))
        return blocks
