import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from churncore.errors import ChurncastError
from churncore.io.frames import as_part
from churncore.io.tables import join
from churncore.io.tables.parts import rows_at, whole_table

RANDOM = np.random.default_rng(0)
ATTRIBUTES = pd.DataFrame({"id": RANDOM.permutation(5000), "age": RANDOM.random(5000)})
CUSTOMERS = pd.DataFrame({"id": RANDOM.integers(6000, size=300)})


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(join, "_MOST_ROWS_HELD", 1000)
    return join.Lookup([as_part(ATTRIBUTES)], "id")


def test_attributes_too_many_to_hold_join_as_pandas_joins_them(large):
    parts = join.joined([as_part(CUSTOMERS[:100]), as_part(CUSTOMERS[100:])], large)
    expected = CUSTOMERS.merge(ATTRIBUTES, how="left")
    pd.testing.assert_frame_equal(whole_table(parts, ["id", "age"]).to_pandas(), expected)
    missing = expected.id[expected.age.isna()].nunique()
    assert large.count_missing(pa.array(CUSTOMERS.id)) == missing > 0


def test_a_worker_holds_only_the_attributes_of_its_own_customers(large):
    own = large.of_customers([pa.array(range(50))])
    assert large._loaded is None
    assert 50 <= len(own._loaded[0]) <= 51


def test_ids_written_otherwise_are_refused_in_a_large_table_too(large):
    with pytest.raises(ChurncastError, match="a row for none of the customers"):
        large.count_missing(pa.array([f"C{number}" for number in range(50)]))


@pytest.mark.parametrize("wanted", [[], [7], [99, 0, 31, 31, 30, 64]])
def test_rows_are_taken_from_a_stream_as_from_one_table(wanted):
    table = pa.table({"number": np.arange(100) * 2})
    found = rows_at(table.to_batches(31), np.array(wanted, int))
    assert found["number"].to_pylist() == [2 * index for index in wanted]
