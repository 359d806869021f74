import json

import numpy as np
import pandas as pd
import pytest

# Imports of our packages are blocked, as they would fail where only TensorFlow is installed.
ONLY_TENSORFLOW = """
import csv, glob, json, sys
for name in ("churncast", "churncore", "preprocessor", "serving", "trainer", "apache_beam"):
    sys.modules[name] = None
import tensorflow as tf

model = tf.saved_model.load("out/model/saved_model")
rows = list(csv.DictReader(open("customers.csv")))
raw = model.signatures["serving_default"]
features = {
    key: tf.constant([r[key] if spec.dtype == tf.string else float(r[key] or "nan") for r in rows])
    for key, spec in raw.structured_input_signature[1].items()
}
records = next(iter(tf.data.TFRecordDataset(glob.glob("out/data/test/*")).batch(10_000)))
ids = tf.io.parse_example(records, {"id": tf.io.FixedLenFeature([], tf.string)})["id"]
results = [raw(**features), model.signatures["examples"](examples=records)]
plain = [{key: value.numpy().tolist() for key, value in result.items()} for result in results]
print(json.dumps([[id_.decode() for id_ in ids.numpy()], *plain]))
"""


def test_the_saved_model_needs_only_tensorflow_and_agrees_with_predict(trained, python):
    result = python("-c", ONLY_TENSORFLOW, cwd=trained)
    assert result.returncode == 0, result.stderr
    ids, from_features, from_examples = json.loads(result.stdout)
    predicted = pd.read_csv(trained / "out/predictions.csv", index_col=0)
    edges = json.loads((trained / "out/model/manifest.json").read_text())["intervals"]
    names = np.array(["0-60", "60-120", "120-180", "180-240", "240+"])

    for outputs, expected in ((from_features, predicted), (from_examples, predicted.loc[ids])):
        survival = np.array(outputs["survival"])
        products = np.cumprod(outputs["conditional_likelihoods"], axis=1)
        np.testing.assert_allclose(products, survival, atol=1e-5)
        at_90 = np.exp([np.interp(90, edges, np.log(curve)) for curve in survival])
        assert at_90 == pytest.approx(expected.survival_90.to_numpy(), abs=1e-5)
        assert names[outputs["predicted_classes"]].tolist() == expected.bucket.tolist()
