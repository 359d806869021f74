from datetime import date

import pytest

from churncore.config.loading import load_config
from churncore.errors import ChurncastError

VALID = "data:\n  source: in/c.csv\n  subscriptions: {start: a, end: b}\n"


@pytest.fixture
def load(tmp_path):
    def loaded(text, *overrides):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml", overrides)

    return loaded


def test_paths_are_relative_to_the_config_file(load, tmp_path):
    config = load(VALID + "output: runs/a")
    assert (config.data.source, config.output) == (f"{tmp_path}/in/c.csv", f"{tmp_path}/runs/a")


def test_set_overrides_any_key(load):
    config = load(
        VALID,
        "training.epochs=3",
        "training.early_stopping=false",
        "buckets=[1, 2]",
        "data.subscriptions.as_of=2024-06-30",
    )
    assert (config.training.epochs, config.training.early_stopping) == (3, False)
    assert config.buckets == [1, 2]
    assert config.data.subscriptions.as_of == date(2024, 6, 30)


def test_names_that_yaml_would_turn_into_other_types_stay_text(load):
    config = load(VALID + "  features: [No, 2020, on]")
    assert config.data.features == ["No", "2020", "on"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID + "trainig: {}", "unknown key 'trainig'. Did you mean 'training'"),
        (VALID + "training: {epoch: 3}", "training: unknown key 'epoch'. Did you mean 'epochs'"),
        (VALID + "threshold: 2", "threshold: Input should be less than 1"),
        (VALID + "buckets: [60, 30]", "buckets: list the times in increasing order"),
        (VALID + "intervals: [0, 30]", "intervals: Input should be greater than 0"),
        (VALID + "intervals: 100000", "intervals: Input should be less than or equal to 500"),
        (VALID + "split: {test: 0.6, validation: 0.4}", "less than 1"),
        (VALID + "seed: 1\nseed: 2", "'seed' is set twice"),
        (VALID + "  durations: {duration: d, event: e}", "exactly one of"),
        (VALID.replace("end: b", "end: b, as_of: 2024-13-01"), "subscriptions.as_of"),
        (VALID.replace("end: b", "end: a"), "its own column"),
        ("data: {source: c.csv, durations: {duration: d}}", "durations.event: Field required"),
        ("data: [", "not valid YAML"),
        ("", "`data:` section"),
        ("a: &a [1]\nb: [" + "*a," * 11 + "]", "at most 10 YAML aliases"),
    ],
)
def test_a_bad_config_is_refused_with_its_key(load, text, message):
    with pytest.raises(ChurncastError, match=message):
        load(text)


@pytest.mark.parametrize("opening", ["[", "{a: ", "- ", "? ", "[\n"])
def test_deep_nesting_is_refused_before_the_rest_is_read(load, opening):
    # Reading to the end would find the `@`, which is not valid YAML.
    text = opening * 2000 + "@"
    with pytest.raises(ChurncastError, match="at most 20 deep"):
        load(text)
    with pytest.raises(ChurncastError, match=r"--set beam\.a: .* at most 20 deep"):
        load(VALID, f"beam.a={text}")


def test_many_shallow_lists_are_not_deep_nesting(load):
    assert load(VALID + "beam: {a: [" + "[1]," * 50 + "]}").beam == {"a": [[1]] * 50}
