"""Examples are read without TensorFlow, and must come out as TensorFlow's parser gives them."""

import numpy as np
import pytest
import tensorflow as tf

from churncore.artifacts.records import Field, parsing_spec
from serving.inputs.examples import parse_examples

FIELDS = {
    "x": Field("float32"),
    "optional": Field("float32", 7.0),
    "text": Field("string"),
    "id": Field("string", ""),
    "flag": Field("int64", 0),
}


def example(**values):
    record = tf.train.Example()
    for key, listed in values.items():
        kind = {float: "float_list", int: "int64_list", bytes: "bytes_list"}[type(listed[0])]
        getattr(record.features.feature[key], kind).value.extend(listed)
    return record.SerializeToString()


def varied(random):
    values = {"x": [random.normal()], "text": ["é\0".encode() * random.choice([0, 1, 50, 9000])]}
    others = {
        "optional": [float("nan")],
        "id": [b"%d" % random.integers(200)],
        "labels": [0.5] * 40,
    }
    others["flag"] = [int(random.choice([0, 1, 128, -1]))]
    values |= {key: value for key, value in others.items() if random.random() < 0.6}
    return example(**{key: values[key] for key in random.permutation(list(values))})


def test_any_order_length_and_omission_reads_as_in_tensorflow():
    random = np.random.default_rng(0)
    records = [varied(random) for _ in range(300)]
    found = parse_examples(records, FIELDS)
    expected = tf.io.parse_example(records, parsing_spec(FIELDS, tf.io.FixedLenFeature))
    for key in ("x", "optional"):
        np.testing.assert_array_equal(found[key], expected[key])
    for key in ("text", "id"):
        assert [text.encode() for text in found[key].to_pylist()] == expected[key].numpy().tolist()
    assert found["flag"].to_pylist() == (expected["flag"].numpy() != 0).tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [({"x": [1.0, 2.0]}, "one float32"), ({"x": [b"1"]}, "one float32"), ({}, "has no 'x'")],
)
def test_a_field_of_another_form_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        parse_examples([example(text=[b"a"], **values)], FIELDS)


def test_damaged_bytes_give_a_value_error_or_a_result_and_never_anything_else():
    random, refused = np.random.default_rng(0), 0
    whole = example(x=[1.0], text=[b"abc"], flag=[1])
    for _ in range(500):
        damaged = bytearray(whole[: random.choice([len(whole), random.integers(1, len(whole))])])
        damaged[random.integers(len(damaged))] = random.integers(256)
        try:
            assert len(parse_examples([whole, bytes(damaged), whole], FIELDS)["x"]) == 3
        except ValueError:
            refused += 1
    assert refused > 250
