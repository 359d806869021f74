import csv
import gzip
import io
import json
import random
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from churncore.errors import ChurncastError
from churncore.io.tables import spreadsheet
from churncore.io.tables.reading import open_source
from churncore.outcomes.observations import text_ids

NAMES = ["id", "plan", "fee"]
ROWS = [["007", "Básico", "1.5"], ["008", "O'Neil", ""], ["NA", 'a "b", c\nd', "3"]]


def text(rows=ROWS, names=NAMES, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([names, *rows])
    return buffer.getvalue()


def cells(path, names=NAMES):
    batches = [rows.cells for part in open_source(str(path)) for rows in part.read(names)]
    return [list(row.values()) for batch in batches for row in batch.to_pylist()]


@pytest.mark.parametrize(
    "content",
    [
        text().encode(),
        text().encode("utf-8-sig"),
        text(delimiter="\t").encode("utf-16"),
        text(delimiter=";").encode("cp1252"),
        text(delimiter="|", lineterminator="\n", quoting=csv.QUOTE_ALL).encode(),
        text().rstrip().encode(),
        ("Report,,\r\n,,\r\n" + text()).encode(),
        ("Customers in May\n\n" + text()).encode(),
        ("From,2022-01-01,\r\n" + text()).encode(),
        ("sep=;\n" + text(delimiter=";")).encode(),
        (text().replace("008", "\r\n  \r\n008") + ",,\r\n\r\n").encode(),
        text(names=["ID", " Plan ", "F_EE"]).encode(),
        text([["0", *row] for row in ROWS], ["", *NAMES]).encode(),
    ],
)
def test_a_file_as_people_save_it_has_the_same_cells(tmp_path, content):
    (tmp_path / "c.csv").write_bytes(content)
    assert cells(tmp_path / "c.csv") == ROWS


def test_random_tables_in_random_dialects_are_read_back(tmp_path):
    generator = random.Random(0)
    words = ["a", "é", "ß", "1,5", "x;y", 'q"r', "it's", "two\nlines", "#", "NA", "a|b", "0012"]
    for _ in range(60):
        names = [f"c{index}" for index in range(generator.randint(2, 6))]
        rows = [generator.choices(words, k=len(names)) for _ in range(generator.randint(1, 30))]
        content = text(
            rows,
            names,
            delimiter=generator.choice(",;\t|"),
            lineterminator=generator.choice(["\n", "\r\n"]),
            quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        )
        encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        (tmp_path / "c.csv").write_bytes(content.encode(encoding))
        assert cells(tmp_path / "c.csv", names) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    rows = [["1", "plain", "2"]] * 200_000 + [["2", "Größe", "3"]] * 100_000
    (tmp_path / "c.csv").write_bytes(text(rows).encode(encoding))
    assert cells(tmp_path / "c.csv") == rows


def test_gzip_globs_and_folders(tmp_path):
    folder = tmp_path / "export [1]"
    folder.mkdir()
    (folder / "a.csv.gz").write_bytes(gzip.compress(text(ROWS[:2]).encode()))
    (folder / "b.csv").write_text(text([row[::-1] for row in ROWS[2:]], NAMES[::-1]), newline="")
    (folder / "_SUCCESS").touch()
    assert cells(folder) == cells(folder / "*.csv*") == cells(tmp_path / "ex*" / "[ab]*") == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"id,plan,fee\n1,a,2\n2,b,3\n3,c,4,5\n", "line 4 has 4 cells where the header has 3"),
        (b"id,plan,fee\n1,a,2\n2,b\n3,c,4\n", "line 3 has 2 cells where the header has 3"),
        (b"id,plan,fee\n1,a,2,\n2,b,3,\n3,c,4,\n", "line 2 has 4 cells where the header has 3"),
        (b'id,plan,fee\n1,a,"2\n2,b,3\n3,c,4\n', "line 2: a quote in 'fee' is not closed"),
        (b'id,plan,fee\n1,"a,2\n2,"b,3\n3,c,4\n', "line 2: a quote in 'plan' is not closed"),
        (b'id, plan, fee\n1, "a", 2\n', "line 2 has a space between ',' and a quote"),
        (b"id,plan,plan\n1,a,2\n", "two columns named 'plan'"),
        (b"id,plan,fees\n1,a,2\n", "no column 'fee'. Did you mean 'fees'"),
        (b"id plan fee\n" + b"1 a 2\n" * 30 + b"2 b c 3\n", "line 32 has 4 cells"),
        (",".join(map(str, range(5001))).encode(), "5,001 columns. The limit is 5,000"),
        (b"x" * 3_000_000, "line 1 is longer than"),
        (b"id,plan,fee\n1,a," + b"x" * 3_000_000, "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_and_no_row_vanishes(tmp_path, content, message):
    (tmp_path / "c.csv").write_bytes(content)
    with pytest.raises(ChurncastError, match=message):
        cells(tmp_path / "c.csv")


def test_a_truncated_parquet_file_is_refused(tmp_path):
    pq.write_table(pa.table({"id": [1]}), tmp_path / "c.parquet")
    (tmp_path / "c.parquet").write_bytes((tmp_path / "c.parquet").read_bytes()[:-9])
    with pytest.raises(ChurncastError, match="not a whole Parquet file"):
        cells(tmp_path / "c.parquet")


def test_json_lines_are_valid_json(tmp_path, save):
    rows = [{"id": 'é "\\\n', "x": 0.5, "n": 1}, {"id": None, "x": None, "n": None}]
    path = save(pa.Table.from_pylist(rows), tmp_path / "out.jsonl")
    assert [json.loads(line) for line in path.read_text().splitlines()] == rows


def test_a_csv_cell_never_becomes_a_formula_and_harmless_ids_stay_as_typed(tmp_path, save):
    ids = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", "-17", "+4420", "@ann"]
    path = save(pa.table({"id": ids, "x": [-1.0] * 6}), tmp_path / "out.csv")
    written = list(csv.DictReader(path.read_text().splitlines()))
    assert [row["id"] for row in written] == [f"'{id_}" for id_ in ids[:3]] + ids[3:]
    assert {row["x"] for row in written} == {"-1"}


def test_space_aligned_text(tmp_path):
    (tmp_path / "c.txt").write_bytes(b' id  plan fee\r\n 007 a"b    1,5\r\n\r\n 008   c  22 \r\n')
    assert cells(tmp_path / "c.txt") == [["007", 'a"b', "1,5"], ["008", "c", "22"]]


def test_one_column_of_words_is_not_taken_for_aligned_text(tmp_path):
    (tmp_path / "c.csv").write_text("plan\nPro plan\nFree plan\n")
    assert cells(tmp_path / "c.csv", ["plan"]) == [["Pro plan"], ["Free plan"]]


def test_json_lines_may_mix_types_and_bring_a_key_late(tmp_path):
    rows = [{"id": 2**60 + 1, "fee": 1.5, "tags": [1]}] * 30_000 + [
        {"id": "007", "plan": "é", "fee": "n/a"}
    ]
    path = tmp_path / "c [1].jsonl.gz"
    path.write_bytes(gzip.compress("\r\n".join(map(json.dumps, rows)).encode("utf-8-sig")))
    assert cells(path)[-2:] == [[str(2**60 + 1), None, "1.5"], ["007", "é", "n/a"]]
    assert open_source(str(path))[0].is_nested("tags")


def json_line(size):
    return '{"id": "' + "x" * (size - 10) + '"}'


@pytest.mark.parametrize(
    ("before", "size", "end"),
    [(0, 2**20 + 1, "\n"), (150_000, 2**20 + 1, ""), (1, 30_000_000, '\n{"id": 1}\n')],
)
def test_a_json_line_over_the_limit_is_refused_with_its_number(tmp_path, before, size, end):
    content = '{"id": 1}\n' * before + json_line(size) + end
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(content.encode(), 1))
    with pytest.raises(ChurncastError, match=f"line {before + 1} is longer than 1,048,576 bytes"):
        cells(tmp_path / "c.jsonl.gz", ["id"])


def test_json_lines_at_the_limit_are_read(tmp_path):
    (tmp_path / "c.jsonl").write_text(f"{json_line(2**20)}\n" * 3)
    assert cells(tmp_path / "c.jsonl", ["id"]) == [["x" * (2**20 - 10)]] * 3


def test_a_sheet_with_a_title_and_typed_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in ([], ["Customers"], [], NAMES, ["007", "Básico", 1.5], [], [8, None, 3]):
        book.active.append(row)
    book.save(tmp_path / "c.xlsx")
    assert cells(tmp_path / "c.xlsx") == [["007", "Básico", "1.5"], ["8", "", "3"]]
    (rows,) = open_source(str(tmp_path / "c.xlsx"))[0].read(NAMES)
    assert rows.place(1).endswith("line 7")


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "c.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 1001)
    with pytest.raises(ChurncastError, match="unpacks to 1,001 bytes"):
        cells(tmp_path / "c.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", '{"id": 1}\n{"id": \n{"id": 3}\n', "needs a JSON object on each line"),
        ("c.jsonl", '[{"id": 1}]', "needs a JSON object on each line"),
        ("c.xlsx", "id,plan\n", "not an xlsx workbook"),
    ],
)
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ChurncastError, match=message):
        cells(tmp_path / name, ["id"])


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("id;Fee, EUR;Cost, EUR\n1;2,5;3,5\n", ["1", "2,5", "3,5"]),
        (
            'id,plan,to\n1,a,"Acme\n1 Main St, Springfield, IL"\n',
            ["1", "a", "Acme\n1 Main St, Springfield, IL"],
        ),
    ],
)
def test_commas_in_names_and_prose_are_not_separators(tmp_path, content, row):
    (tmp_path / "c.csv").write_text(content)
    assert cells(tmp_path / "c.csv", open_source(str(tmp_path / "c.csv"))[0].schema.names) == [row]


def test_many_small_files_keep_their_own_lines_and_positions(tmp_path):
    for number in range(6):
        (tmp_path / f"{number}.csv").write_text("a,b\n" + f"{number},x\n" * number)
    parts = open_source(str(tmp_path))
    (rows,) = parts[1].read(["a"])
    assert len(parts) == 2
    assert rows.cells["a"].to_pylist() == [str(n) for n in range(6) for _ in range(n)]
    assert rows.place(4) == f"{tmp_path}/3.csv, line 3"
    assert text_ids(rows, None, True)[4].as_py() == f"{tmp_path.name}/3.csv:1"
