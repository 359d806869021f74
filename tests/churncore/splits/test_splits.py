import numpy as np
import pyarrow as pa
import pytest

from churncast.simulation import AS_OF
from churncore.config import Columns, Settings, Split
from churncore.io.tables.parts import MemoryPart
from churncore.outcomes.observations import concatenate
from churncore.splits.id_hashing import hash_ids
from churncore.splits.policy import split_of
from preprocessor.in_memory import prepare

IDS = pa.array(map(str, range(40_000)))


def test_consecutive_ids_are_split_in_the_shares_asked_for():
    splits = split_of(hash_ids(IDS, 0), Split(validation=0.1, test=0.3))
    assert np.bincount(splits) / len(IDS) == pytest.approx([0.6, 0.1, 0.3], abs=0.01)
    assert abs(np.corrcoef(splits[:-1], splits[1:])[0, 1]) < 0.02


def test_a_draw_depends_on_the_id_and_the_seed_alone():
    assert hash_ids(IDS[7:9], 0).tolist() == hash_ids(IDS, 0)[7:9].tolist()
    assert abs(np.corrcoef(hash_ids(IDS, 0), hash_ids(IDS, 1))[0, 1]) < 0.02


def test_out_of_time_trains_before_the_date_and_tests_after_it(simulated):
    table = simulated(4000)
    columns = Columns(id="customer_id", subscriptions={"start": "start_date", "end": "end_date"})
    settings = Settings(split={"out_of_time": "2025-06-30"})
    summary, splits = prepare(MemoryPart("t", table.schema, table), columns, settings)
    assert summary.rows + sum(summary.dropped.values()) == 4000

    days = (table[name].to_pylist() for name in ("customer_id", "start_date"))
    age = {id_: (AS_OF - start).days - 184 for id_, start in zip(*days, strict=True)}
    train, test = concatenate(splits["train"]), concatenate(splits["test"])
    assert (train.duration <= [age[id_] for id_ in train.batch["id"].to_pylist()]).all()
    assert test.entry.tolist() == [max(age[id_], 0) for id_ in test.batch["id"].to_pylist()]
    assert test.event.any()
