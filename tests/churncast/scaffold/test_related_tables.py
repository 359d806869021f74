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
