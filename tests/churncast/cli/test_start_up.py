"""A command loads only what it uses, and works whatever else is installed or set."""

import runpy

import keras
import numpy as np
import pyarrow as pa
import pytest

from churncast import ChurncastError, simulation
from trainer import layers

LOADED_BY_A_COMMAND = """
import sys
from churncore.console import command
with command():
    import pyarrow, trainer.train, keras
    table = pyarrow.table({"a": [1, 2]})
    print(keras.backend.backend(), *(name for name in sys.argv[1:] if name in sys.modules))
    import scipy.signal
    print(table.to_pandas().a.sum())
"""


def test_optional_packages_wait_until_they_are_used(python, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    unused = "jax", "matplotlib", "pandas", "scipy.signal", "sklearn"
    result = python("-c", LOADED_BY_A_COMMAND, *unused)
    assert result.stdout.split() == ["tensorflow", "3"], result.stderr


def test_a_program_with_another_keras_backend_is_told_what_to_set(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(ChurncastError, match="KERAS_BACKEND=tensorflow"):
        runpy.run_path(layers.__file__)


def test_a_bad_row_with_nanoseconds_is_shown_without_pandas(python, save, tmp_path):
    table = pa.Table.from_batches(simulation.subscribers(300))
    ends = np.full(300, np.datetime64("2001-02-03T04:05:06.123456789"))
    save(table.set_column(2, "end_date", pa.array(ends)), tmp_path / "customers.parquet")
    (tmp_path / "config.yaml").write_text(
        "data: {source: customers.parquet, subscriptions: {start: start_date, end: end_date}}"
    )
    result = python("-m", "churncast", "preprocess", "config.yaml", cwd=tmp_path)
    assert result.returncode == 2
    assert "'end_date' is '2001-02-03 04:05:06.123456789'" in result.stderr
