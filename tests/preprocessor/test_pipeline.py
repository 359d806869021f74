import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from churncast.jobs.preprocess import preprocess as preprocess_job
from churncore.artifacts.summary import SPLITS
from churncore.errors import ChurncastError
from churncore.splits.id_hashing import hash_ids

DATA = {"id": "customer_id", "subscriptions": {"start": "start_date", "end": "end_date"}}
TIMES = {"id": "id", "durations": {"duration": "tenure", "event": "left"}}


def ids_in(output, split):
    files = sorted(map(str, Path(output, "data", split).glob("*.tfrecord")))
    wanted = {"id": tf.io.FixedLenFeature([], tf.string)}
    batches = tf.data.TFRecordDataset(files).batch(10_000)
    return [
        id_.decode() for some in batches for id_ in tf.io.parse_example(some, wanted)["id"].numpy()
    ]


def test_every_row_is_in_one_split_with_the_rest_of_its_customer(
    tmp_path, simulated, save, config_for
):
    table = simulated(2000)
    config = config_for(
        save(pa.concat_tables([table, simulated(500, 1)]), tmp_path / "c.csv"), DATA
    )
    summary = preprocess_job(config)
    found = [ids_in(config.output, split) for split in SPLITS[:3]]
    assert [len(ids) for ids in found] == [summary.splits[split].rows for split in SPLITS[:3]]
    assert sum(map(len, found)) == summary.rows >= summary.rows_read == 2500
    assert sum(len(set(ids)) for ids in found) == 2000
    stored = json.loads(Path(config.output, "data/summary.json").read_text())
    assert {"rows", "events", "dropped", "as_of", "intervals", "features", "left_out"} <= set(
        stored
    )


def test_the_result_does_not_depend_on_how_the_table_is_stored(
    tmp_path, simulated, save, config_for
):
    table = simulated(160_000)
    (tmp_path / "parts").mkdir()
    for number, first in enumerate(range(0, len(table), 70_000)):
        pq.write_table(table.slice(first, 70_000), tmp_path / f"parts/{number}.parquet", 9000)
    sources = save(table, tmp_path / "c.csv"), tmp_path / "parts"
    skipped = {
        "settings": True,
        "table": {"decimals"},
        "splits": {s: {"files"} for s in SPLITS[:3]},
    }
    one, other = (preprocess_job(config_for(s, DATA)).model_dump(exclude=skipped) for s in sources)
    assert one == other
    assert len(ids_in(tmp_path / "out", "test")) == other["splits"]["test"]["rows"]


def test_statistics_come_from_the_training_split_alone(tmp_path, save, config_for):
    ids = pa.array(map(str, range(2000)))
    trained, number = hash_ids(ids, 0) < 0.7, np.arange(2000)
    columns = {
        "id": ids,
        "tenure": number % 7 + np.where(trained, 0, 100),
        "left": number % 2,
        "fee": np.where(trained, number % 3, 999),
        "plan": np.where(trained, np.array(list("abcde"))[number % 5], "secret"),
    }
    summary = preprocess_job(config_for(save(pa.table(columns), tmp_path / "c.csv"), TIMES))
    assert summary.statistics.numbers["fee"].quantiles[-1] == 2
    assert set(summary.statistics.categories["plan"]) == set("abcde")
    assert summary.intervals[-1] == 6


def test_bad_rows_go_to_a_file_and_too_many_leave_the_last_good_records(tmp_path, config_for):
    good = "id,tenure,left\n" + "".join(f"c{row},{row},{row % 2}\n" for row in range(300))
    source = tmp_path / "c.csv"
    source.write_text(good + "x,-1,0\ny,,1\n")
    config = config_for(source, TIMES)
    assert preprocess_job(config).dropped == {"negative duration": 1, "missing duration": 1}
    listed = list(csv.reader((tmp_path / "out/set_aside.csv").read_text().splitlines()))
    assert listed[1] == ["negative duration", f"{source}, line 302", "x", "-1", "0"]

    before = {path: path.read_bytes() for path in (tmp_path / "out/data").rglob("*.*")}
    source.write_text(good + "x,-1,0\n" * 4)
    with pytest.raises(ChurncastError, match=r"(?s)^4 of 304 rows are bad.*set_aside.csv.$"):
        preprocess_job(config)
    assert {path: path.read_bytes() for path in (tmp_path / "out/data").rglob("*.*")} == before
    assert not list(tmp_path.rglob("*draft*"))
    assert len((tmp_path / "out/set_aside.csv").read_text().splitlines()) == 5


def test_files_that_differ_in_their_columns_and_types(tmp_path, save, config_for):
    (tmp_path / "in").mkdir()
    row = np.arange(200)
    shared = {"tenure": row % 7, "left": row % 2}
    save(pa.table({"id": row, **shared, "fee": pa.nulls(200)}), tmp_path / "in/a.parquet")
    other = {"id": [f"c{n}" for n in row], **shared, "fee": row % 3, "new": row % 5}
    save(pa.table(other), tmp_path / "in/b.parquet")
    summary = preprocess_job(config_for(tmp_path / "in", TIMES))
    assert [(f.name, f.kind) for f in summary.table.features] == [("fee", "number")]
    assert summary.left_out["new"].endswith("a.parquet does not have it")
