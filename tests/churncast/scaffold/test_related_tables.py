import pandas as pd
import pytest
import yaml

from churncast.scaffold.config import starter_config


@pytest.mark.parametrize("order", [1, -1])
def test_several_files_give_the_whole_config_in_any_order(business, tmp_path, order):
    customers, tickets = business["customers"][:600], business["tickets"]
    tables = {
        "people": customers[["customer_id", "region"]],
        "invoices": business["invoices"][["paid_at", "customer_id", "invoice_date", "amount"]],
        "billing export": customers.drop(columns="region"),
        "support-tickets": tickets.assign(closed_at=tickets.opened_at.where(tickets.index % 9 > 0)),
        "prices": pd.DataFrame({"plan": ["monthly", "yearly"], "price": [19.5, 190.5]}),
    }
    for name, frame in tables.items():
        frame = frame.query("customer_id <= 600") if "customer_id" in frame else frame
        frame = frame.rename(columns={"customer_id": "requester_id"} if "tick" in name else {})
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    text = starter_config(*(str(tmp_path / f"{name}.csv") for name in list(tables)[::order]))
    data = yaml.safe_load(text.replace(f"{tmp_path}/", ""))["data"]
    assert (data["source"], data["customers"]) == ("billing export.csv", "people.csv")
    assert data["events"] == {
        "invoices": {"source": "invoices.csv", "time": "invoice_date"},
        "support_tickets": {
            "source": "support-tickets.csv",
            "id": "requester_id",
            "time": "opened_at",
        },
    }
    assert "600 customers" in text
    assert "no column holds" in " ".join(text.replace("#", "").split())


def test_names_in_another_language_do_not_make_the_usage_the_source(business, tmp_path):
    customers = business["customers"][:600]
    members = {
        "Nummer": "M-" + customers.customer_id.astype(str),
        "Eintritt": customers.start_date,
        "Brief": customers.end_date - (customers.end_date - customers.start_date) // 9,
        "Austritt": customers.end_date,
    }
    pd.DataFrame(members).to_csv(tmp_path / "leute.csv", index=False, date_format="%Y-%m-%d")
    usage = business["usage"].query("customer_id <= 600")
    visits = {"Nummer": "M-" + usage.customer_id.astype(str), "Zeitpunkt": usage.date}
    pd.DataFrame(visits).to_csv(tmp_path / "besuche.csv", index=False)
    text = starter_config(str(tmp_path / "besuche.csv"), str(tmp_path / "leute.csv"))
    data = yaml.safe_load(text.replace(f"{tmp_path}/", ""))["data"]
    assert (data["source"], data["id"]) == ("leute.csv", "Nummer")
    assert data["subscriptions"] == {"start": "Eintritt", "end": "Austritt"}
    assert data["events"] == {"besuche": {"source": "besuche.csv", "time": "Zeitpunkt"}}
