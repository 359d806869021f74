from decimal import Decimal

import pyarrow as pa
import pytest

from churncore.io.tables.writing import write_table
from churncore.parsing.ids import first_rounded_id, id_text, loose_id_text

LONG = 39_999_999_900


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([17, LONG, 0, None]),
        pa.array([17.0, float(LONG), 0.0, None]),
        pa.array([17.0, float(LONG), 0.0, None]).dictionary_encode(),
        pa.array([Decimal(17), Decimal(LONG), Decimal(0), None], pa.decimal128(38, 9)),
        pa.array([" 17 ", f"{LONG}.0", "0.00", None]),
        pa.array(["17.000000000", "3.99999999e+10", "0,0", ""]),
    ],
)
def test_a_whole_number_is_its_digits_however_it_is_stored(ids):
    assert id_text(ids).to_pylist() == ["17", str(LONG), "0", ""]


def test_different_ids_stay_different():
    ids = ["v1.0", "v1", "1.10", "1.1", "1.000", "1", "007", "7", "12e45", "A", "a"]
    assert id_text(pa.array(ids)).to_pylist() == ids
    assert id_text(pa.array([1.5, 100.0, 2e20])).to_pylist() == ["1.5", "100", "2" + "0" * 20]


def test_an_accent_is_the_same_in_both_encodings():
    assert id_text(pa.array(["e\u0301", "\u00e9", "e"])).to_pylist() == ["\u00e9", "\u00e9", "e"]


def test_a_list_matches_after_a_spreadsheet_has_changed_it():
    assert loose_id_text(pa.array(["007", "'=A", "Ab"])).to_pylist() == ["7", "=a", "ab"]


def test_ids_that_have_lost_digits_are_found():
    assert first_rounded_id(pa.array(["17", "1.23457E+11"])) == "1.23457E+11"
    assert first_rounded_id(pa.array([1.0, 2.0**60])) is not None
    assert first_rounded_id(pa.array([float(LONG), None])) is None


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("kind", [pa.float64(), pa.decimal128(38, 9)])
def test_text_files_show_an_id_in_full(tmp_path, name, kind):
    table = pa.table({"id": pa.array([LONG]).cast(kind), "risk": [0.5]})
    write_table(str(tmp_path / name), table.schema, table.to_batches())
    assert (tmp_path / name).read_text().replace('"', "").count(f"{LONG},") == 1
