"""A large input is cut into work items, and that changes no result."""

import pandas as pd
import pyarrow as pa
import pytest

from churncast.jobs.predict import predict
from churncast.jobs.preprocess import preprocess
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.execution.beam_options import Runner
from churncore.io.tables import byte_ranges
from churncore.io.tables.parts import Rows
from churncore.io.tables.reading import open_source
from churncore.parsing.profile import TableProfile, merge_profiles
from serving.batch import destinations

ON_BEAM = ["--runner=FnApiRunner"]


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    monkeypatch.setattr(byte_ranges, "RANGE_BYTES", 100_000)


def rows_of(path):
    parts = open_source(str(path))
    return len(parts), Rows.joined([rows for part in parts for rows in part.read(["id", "note"])])


@pytest.mark.parametrize(
    ("note", "encoding", "end", "is_cut"),
    [
        ('"a, ""b"""', "utf-8", "\n", True),
        ("café", "cp1252", "\r\n", True),
        ("café", "utf-8-sig", "\n", True),
        ('"two\nlines"', "utf-8", "\n", False),
        ("café", "utf-16", "\n", False),
        ("plain", "utf-8", "\r", False),
    ],
)
def test_a_file_in_ranges_has_the_same_rows(tmp_path, note, encoding, end, is_cut):
    lines = ["id,note", *(f"{n},{note if n == 29_000 else 'plain'}" for n in range(30_000))]
    (path := tmp_path / "a.csv").write_bytes(end.join(lines).encode(encoding))
    count, rows = rows_of(path)
    assert (count > 1) == is_cut
    expected = pd.read_csv(path, dtype=str, encoding=encoding)
    assert pa.table(rows.cells).to_pydict() == expected.to_dict("list")
    assert rows.positions.tolist() == list(range(30_000)) == (rows.lines - 2).tolist()


def test_a_bad_line_in_a_later_range_has_its_own_number(tmp_path):
    lines = ["id,note", *(f"{n},plain{',more' * (n == 25_000)}" for n in range(30_000))]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(ChurncastError, match="line 25002 has 3 cells"):
        rows_of(tmp_path / "a.csv")


@pytest.mark.parametrize("flags", [[], ON_BEAM])
def test_an_id_that_repeats_in_another_range_is_found(trained, copy_of, flags):
    folder = copy_of(trained)
    lines = (folder / "customers.csv").read_text().splitlines()
    (folder / "customers.csv").write_text("\n".join([*lines, lines[1]]))
    assert len(open_source(str(folder / "customers.csv"))) > 3
    summary = preprocess(load_config(folder / "config.yaml"), flags)
    assert (summary.rows_read, summary.customers) == (6001, 6000)


@pytest.mark.parametrize("flags", [[], ON_BEAM])
def test_predictions_in_many_files_replace_only_earlier_ones(trained, tmp_path, monkeypatch, flags):
    model, source = str(trained / "out"), str(trained / "customers.csv")
    (folder := tmp_path / "scores").mkdir()
    (folder / "notes.txt").write_text("mine")
    expected, counts = pd.read_csv(trained / "out/predictions.csv"), []
    for batches in (1, 3):
        monkeypatch.setattr(destinations, "_BATCHES_IN_A_FILE", batches)
        predict(model, source, f"{folder}/*.csv", Request(), flags)
        counts.append(len(files := sorted(folder.glob("*.csv"))))
        found = pd.concat(map(pd.read_csv, files), ignore_index=True)
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    assert counts[0] > counts[1] > 1
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_pipeline_counts_its_work_items_and_rows():
    with Runner(tuple(ON_BEAM)).beam_flow() as flow:
        flow.gather("Read", lambda _, rows: TableProfile(rows), merge_profiles, [5, 7])
    counters = flow._pipeline.result.metrics().query()["counters"]
    found = {counter.key.metric.name: counter.result for counter in counters}
    assert found == {"Read: work items": 2, "Read: rows": 12}


def test_blank_lines_do_not_shift_the_positions_in_later_ranges(tmp_path):
    rows = (f"{n},plain" + {5: "\n", 9: "\n,"}.get(n % 1000, "") for n in range(30_000))
    (tmp_path / "a.csv").write_text("\n".join(["Export", "", "id,note", *rows]))
    count, found = rows_of(tmp_path / "a.csv")
    assert count > 1
    assert found.positions.tolist() == list(range(30_000))
