"""One table saved in many ways. The totals are those published beside the files."""

import pytest

from churncore.errors import ChurncastError

COLUMNS = {
    "id": "customer_id",
    "subscriptions": {"start": "start_date", "end": "end_date", "as_of": "2024-12-31"},
}
REFUSED = {
    "dates_ambiguous.csv": r"'start_date' could be day-first or month-first.*\n.*data.date_format",
    "fee_ambiguous.csv": r"'monthly_fee', 1,250 could be 1250 or 1.250.\n.*data.decimal",
    "description_row.csv": "line 2, 'start_date' is 'Date the subscription began'",
    "last_row_extra_cell.csv": "line 41 has 7 cells where the header has 6",
}


@pytest.fixture
def forms(real_data):
    return real_data.parent / "forms"


def totals(summary, rows):
    fee, plan, _ = (feature.key for feature in summary.table.features)
    ids = rows["id"][0], rows["id"][-1]
    return (
        summary.rows,
        summary.events,
        sum(rows["duration"]),
        round(sum(rows[fee]), 2),
        set(rows[plan]),
        ids,
    )


def test_each_form_gives_the_clean_result_or_names_the_cause(forms, read):
    plans = {"Básico", "Entreprise Privée", "Équipe", "Größe L"}
    files = [file for file in forms.iterdir() if file.suffix != ".md"]
    assert len(files) > len(REFUSED)
    for file in files:
        if file.name in REFUSED:
            with pytest.raises(ChurncastError, match=REFUSED[file.name]):
                read(file, **COLUMNS)
        else:
            assert totals(*read(file, **COLUMNS)) == (
                40,
                24,
                25327,
                15724.01,
                plans,
                ("000017", "001460"),
            ), file


@pytest.mark.parametrize(
    ("name", "setting", "durations", "fees"),
    [
        ("dates_ambiguous.csv", {"date_format": "%d/%m/%Y"}, 25391, 15724.01),
        ("dates_ambiguous.csv", {"date_format": "%m/%d/%Y"}, 26323, 15724.01),
        ("fee_ambiguous.csv", {"decimal": "."}, 25327, 147500),
        ("fee_ambiguous.csv", {"decimal": ","}, 25327, 147.5),
    ],
)
def test_a_setting_decides_an_ambiguous_form(forms, read, name, setting, durations, fees):
    assert totals(*read(forms / name, **COLUMNS, **setting))[2:4] == (durations, fees)
