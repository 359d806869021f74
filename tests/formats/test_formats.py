"""Each numbered folder was written by the first release of that format, and is never made anew."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from churncast import jobs
from churncore.config_file import load_config
from churncore.manifest import MODEL_FORMAT, RECORDS_FORMAT
from churncore.request import Request


@pytest.mark.parametrize("version", range(1, 1 + max(MODEL_FORMAT, RECORDS_FORMAT)))
def test_stored_models_and_records_still_open(tmp_path, version):
    folder = shutil.copytree(Path(__file__).parent / str(version), tmp_path / "stored")
    jobs.predict(
        str(folder / "model"), str(folder / "customers.csv"), str(tmp_path / "p.csv"), Request()
    )
    expected = pd.read_csv(folder / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv"), expected, atol=1e-4)

    config = load_config(folder / "config.yaml")
    assert jobs.evaluate(config).rows
    assert Path(jobs.train(config), "manifest.json").is_file()
