import pyarrow as pa

from churncast.jobs.preprocess import preprocess as preprocess_job

DATES = {"start": "start_date", "end": "end_date"}
ROWS = """id,start_date,end_date,note
a,2024-01-01,2024-02-01,x
a,2024-01-01,2024-02-01,y
a,2024-02-10,,x
b,2024-01-01,2024-02-01,x
a,2024-01-01,2024-02-01,x
"""


def test_a_row_that_repeats_another_is_counted_as_a_duplicate(read):
    summary, rows = read(ROWS, id="id", subscriptions=DATES, features=["note"])
    assert summary.dropped == {"exact duplicate": 1}
    assert (rows["id"], summary.events) == (["a", "a", "b"], 2)


def test_without_an_id_equal_rows_are_different_customers(read):
    assert read(ROWS, subscriptions=DATES)[0].rows == 5


def test_an_export_that_overlaps_another_gives_the_clean_result(
    tmp_path, simulated, save, config_for
):
    table = simulated(3000)
    (tmp_path / "in").mkdir()
    save(table[:2000], tmp_path / "in/a.csv")
    save(pa.concat_tables([table[1500:], table[2990:]]), tmp_path / "in/b.csv")
    data = {"id": "customer_id", "subscriptions": DATES}
    clean = preprocess_job(config_for(save(table, tmp_path / "c.csv"), data))
    found = preprocess_job(config_for(tmp_path / "in", data))
    assert found.dropped == {"exact duplicate": 510}
    assert preprocess_job(config_for(tmp_path / "in/b.csv", data)).dropped == {
        "exact duplicate": 10
    }
    assert (found.statistics, found.intervals) == (clean.statistics, clean.intervals)
    assert [found.splits[s].rows for s in clean.splits] == [
        clean.splits[s].rows for s in clean.splits
    ]
