import numpy as np
import pyarrow as pa
import tensorflow as tf

from churncore.outcomes.observations import Observations
from churncore.survival.labels import build_labels
from preprocessor.records.encoding import encode_records


def test_tensorflow_and_protobuf_read_back_what_was_encoded(tmp_path):
    random = np.random.default_rng(0)
    rows, edges = 9000, list(range(1, 41))
    # These lengths put the varints on each side of one byte and two.
    texts = ["", "é", *("x" * size for size in (100, 127, 128, 16_383, 16_384))]
    columns = {
        "id": pa.array(f"c{row}" * (row % 40) for row in range(rows)),
        "entry": np.zeros(rows),
        "duration": random.integers(0, 50, rows).astype(float),
        "event": random.random(rows) < 0.5,
        "fee": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)).astype("f"),
        "plan": pa.DictionaryArray.from_arrays(
            np.minimum(np.arange(rows) % 500, 6) * (np.arange(rows) % 500 < 7), texts
        ),
    }
    path = tmp_path / "a.tfrecord"
    path.write_bytes(b"".join(encode_records(Observations(pa.record_batch(columns)), edges)))

    records = next(iter(tf.data.TFRecordDataset(str(path)).batch(rows + 1)))
    types = {"id": tf.string, "plan": tf.string, "event": tf.int64}
    wanted = {key: tf.io.FixedLenFeature([], types.get(key, tf.float32)) for key in columns}
    parsed = tf.io.parse_example(
        records, wanted | {"labels": tf.io.FixedLenFeature([80], tf.float32)}
    )
    for key in ("id", "plan"):
        assert [text.decode() for text in parsed[key].numpy()] == columns[key].to_pylist()
    for key in ("entry", "duration", "event", "fee"):
        np.testing.assert_array_equal(parsed[key], columns[key])
    labels = build_labels(columns["entry"], columns["duration"], columns["event"], edges)
    np.testing.assert_array_equal(parsed["labels"], labels)

    example = tf.train.Example.FromString(records[1].numpy())
    assert set(example.features.feature) == {*columns, "labels"}
    assert example.features.feature["plan"].bytes_list.value == ["é".encode()]
