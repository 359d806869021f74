"""The types that pandas has of its own are read as the values that it shows."""

import pandas as pd
import pyarrow as pa
import pytest

from churncore.io.frames import as_part
from churncore.io.tables.pandas_periods import with_dates
from churncore.io.tables.parts import cells_as_text, concatenate_cells, whole_table
from churncore.io.tables.reading import open_source
from churncore.parsing.cells import CellReader
from churncore.parsing.rejected_rows import RejectedRows

DAYS = "SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"
FREQUENCIES = [
    *("D", "B", "M", "2M", "Q", "Q-JAN", "Q-MAR", "Y", "Y-JUN", "h", "min", "s", "ms", "us"),
    *(f"W-{day}" for day in DAYS),
]
READ_WITHOUT_PANDAS = """
from churncore.console import command
with command():
    from churncore.io.tables.parts import whole_table
    from churncore.io.tables.reading import open_source
    parts = open_source("periods.parquet")
    print(parts[0].schema.types[0], *whole_table(parts, ["month"])[0].to_pylist())
"""


@pytest.mark.filterwarnings("ignore:.*Period.*deprecated")
@pytest.mark.parametrize("frequency", FREQUENCIES)
def test_a_period_is_read_as_its_start(frequency, tmp_path):
    times = pd.Series([None, *pd.date_range("1968-03-05 10:11:12", periods=60, freq="367D")])
    frame = pd.DataFrame({"when": times.dt.to_period(frequency)})
    frame.to_parquet(tmp_path / "periods.parquet")
    for parts in ([as_part(frame)], open_source(str(tmp_path / "periods.parquet"))):
        (column,) = whole_table(parts, ["when"]).columns
        assert column.type == parts[0].schema.field("when").type
        assert pd.to_datetime(column.to_pylist()).tolist() == frame.when.dt.start_time.tolist()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A-JUN", "Y-JUN"),
        ("H", "h"),
        ("T", "min"),
        ("S", "s"),
        ("L", "ms"),
        ("U", "us"),
        ("N", "ns"),
    ],
)
def test_a_period_may_have_its_frequency_s_older_name(old, new):
    period = pd.Period("2024-03-06 10:11:12", new)
    extension = {"name": "pandas.period", "metadata": f'{{"freq": "{old}"}}'}
    field = pa.field(
        "when", "int64", metadata={f"ARROW:extension:{k}": v for k, v in extension.items()}
    )
    table = pa.table([[period.ordinal]], schema=pa.schema([field]))
    (start,) = with_dates(table)["when"].to_pylist()
    assert pd.Timestamp(start) == period.start_time


def test_a_command_reads_periods_too(python, tmp_path):
    months = pd.PeriodIndex(["2024-03", None, "1999-12"], freq="M")
    pd.DataFrame({"month": months}).to_parquet(tmp_path / "periods.parquet")
    result = python("-c", READ_WITHOUT_PANDAS, cwd=tmp_path)
    assert result.stdout.split() == ["date32[day]", "2024-03-01", "None", "1999-12-01"]


def test_time_spans_are_shown_in_days_and_join_across_units():
    spans = pa.array(pd.to_timedelta(["-3 days", "36 hours", None]).as_unit("ns"))
    assert cells_as_text(spans).to_pylist() == ["-3 days", "1.5 days", None]
    batches = [pa.record_batch({"t": one}) for one in (spans, spans.cast(pa.duration("s")))]
    assert concatenate_cells(batches)["t"].to_pylist() == 2 * spans.to_pylist()


def test_true_and_false_are_numbers_as_booleans_are():
    (rows,) = as_part({"auto": ["True", " false", "2", "", "maybe"]}).read(["auto"])
    cells = CellReader(RejectedRows(rows), {})
    assert cells.numbers("auto").tolist()[:3] == [1, 0, 2]
    assert cells.rejected.usable.tolist() == [True, True, True, True, False]
