import html
import json
import random
import re
import socket
import subprocess
import sys
import time
from datetime import date

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import churncast
from churncore.artifacts.manifest import read_manifest
from serving.models.loading import load_predictor
from serving.online.http import build_app

AS_OF = {"as_of": "2025-12-31"}


@pytest.fixture(scope="module")
def client(trained):
    folder = str(trained / "out/model")
    return TestClient(build_app(load_predictor(folder, read_manifest(folder))))


@pytest.fixture(scope="module")
def instances(trained):
    return json.loads(pd.read_csv(trained / "customers.csv")[:1000].to_json(orient="records"))


def test_http_batch_and_python_agree(trained, client, instances):
    options = AS_OF | {"explain": True, "spread": True}
    reply = client.post("/predict", json={"instances": instances, "parameters": options}).json()
    assert reply["as_of"] == "2025-12-31"
    found = pd.DataFrame(reply["predictions"]).fillna(-1)
    from_python = churncast.load(trained / "out").predict(pd.DataFrame(instances), **options)
    pd.testing.assert_frame_equal(found, from_python.fillna(-1), check_dtype=False)
    from_batch = pd.read_csv(trained / "out/predictions.csv")[:1000].fillna(-1)
    pd.testing.assert_frame_equal(found[list(from_batch)], from_batch, check_dtype=False, atol=1e-6)


def test_each_instance_is_scored_as_it_would_be_alone_and_as_of_today(client, instances):
    new = {
        key: value
        for key, value in instances[0].items()
        if key not in ("start_date", "end_date", "active")
    }
    some = [new | {"customer_id": 7}, instances[1], instances[2] | {"age": "41", "plan": None}]
    together = client.post("/predict", json={"instances": some}).json()
    alone = [
        client.post("/predict", json={"instances": [one]}).json()["predictions"][0] for one in some
    ]
    assert (together["predictions"], together["as_of"]) == (alone, date.today().isoformat())
    assert "'plan' has a value that was rare or unseen in training in 1 of 3" in str(
        together["notes"]
    )
    assert (alone[0]["customer_id"], alone[0]["tenure"]) == (7, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda one: {key: one[key] for key in one if key != "plan"},
            r"instances\[1\].plan: Field required",
        ),
        (lambda one: one | {"age": "1,250"}, r"instances\[1\].age: "),
        (lambda one: one | {"age": [1]}, r"instances\[1\].age: "),
        (lambda one: one | {"age": "old"}, r"instances\[1\], 'age' is 'old'"),
        (lambda one: one | {"age": 1e300}, r"instances\[1\], 'age'"),
        (lambda one: one | {"start_date": "03/04/2025"}, r"instances\[1\], 'start_date'"),
        (lambda one: 5, r"instances\[1\]: "),
    ],
)
def test_a_malformed_instance_is_named_with_its_field(client, instances, change, message):
    reply = client.post("/predict", json={"instances": [instances[0], change(instances[1])]})
    assert reply.status_code == 422
    assert re.search(message, reply.json()["detail"])


def test_no_input_gives_a_500(client, instances):
    generator = random.Random(0)
    junk = [
        None,
        True,
        -1,
        1e308,
        10**40,
        "",
        "\0",
        "é" * 300,
        "9999-99-99",
        [],
        [[]],
        {},
        {"b64": "AAAA"},
    ]
    bodies = [
        b"",
        b"{",
        b"\xff",
        b"[" * 5000,
        b'{"instances": [{"age": NaN}]}',
        b'{"instances": ["\\ud800"]}',
    ]
    for value in junk:
        bodies += [
            value,
            {"instances": value},
            {"instances": [value]},
            {"instances": [{"b64": value}]},
        ]
        for key in ("as_of", "horizons", "threshold", "explain", "other"):
            bodies += [
                {"instances": instances[:1], "parameters": {key: v}} for v in (value, [value])
            ]
    for _ in range(200):
        changes = {key: generator.choice(junk) for key in generator.sample(list(instances[0]), 2)}
        bodies.append({"instances": [instances[0] | changes]})
    contents = (body if isinstance(body, bytes) else json.dumps(body) for body in bodies)
    assert {client.post("/predict", content=content).status_code for content in contents} == {
        200,
        400,
        422,
    }


def test_the_openapi_page_shows_this_models_fields(client):
    instance = client.get("/openapi.json").json()["components"]["schemas"]["Instance"]
    assert {"plan", "monthly_fee"} <= set(instance["required"])
    assert "start_date" in instance["properties"]


def test_a_huge_body_is_refused_unread_and_sigterm_lets_a_request_finish(trained, instances):
    command = [sys.executable, "-m", "churncast", "serve", trained / "out", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:

        def begin(header):
            connection = socket.create_connection(("127.0.0.1", port), timeout=30)
            connection.sendall(f"POST /predict HTTP/1.1\r\nHost: a\r\n{header}\r\n\r\n".encode())
            return connection

        try:
            port = int(re.search(r"http://127.0.0.1:(\d+)", server.stderr.readline())[1])
            with begin("Content-Length: 10000001") as connection:
                assert connection.recv(12) == b"HTTP/1.1 413"
            with begin("Transfer-Encoding: chunked") as connection:
                connection.sendall(b"989681\r\n" + b" " * 10_000_001)
                assert connection.recv(12) == b"HTTP/1.1 413"

            body = json.dumps({"instances": instances[:2]}).encode()
            with begin(f"Content-Length: {len(body)}\r\nExpect: 100-continue") as connection:
                assert b"100 Continue" in connection.recv(100)
                server.terminate()
                time.sleep(0.5)
                connection.sendall(body)
                assert connection.recv(12) == b"HTTP/1.1 200"
            server.wait(30)
        finally:
            server.kill()


def test_fields_are_matched_as_columns_are_and_a_bad_row_can_be_kept(client, instances):
    respelt = [
        {key.replace("_", " ").title(): v for key, v in one.items()} for one in instances[:9]
    ]
    replies = [
        client.post("/predict", json={"instances": some}).json()
        for some in (respelt, instances[:9])
    ]
    assert replies[0] == replies[1]
    body = {
        "instances": [instances[0] | {"start_date": None}],
        "parameters": {"keep_bad_rows": True},
    }
    assert client.post("/predict", json=body).json()["predictions"][0]["note"] == "missing start"


def test_an_instance_with_no_start_is_told_that_its_tenure_is_taken_as_0(client, instances):
    instance = {key: value for key, value in instances[0].items() if "date" not in key}
    reply = client.post("/predict", json={"instances": [instance | {"active": True}]}).json()
    assert "no field 'start_date', so tenure is taken as 0" in reply["predictions"][0]["note"]
    assert "'start_date'" in reply["notes"][0]


def test_a_scheduled_end_is_certain(client, instances):
    instance = instances[0] | {"end_date": "2026-01-12", "active": True}
    reply = client.post("/predict", json={"instances": [instance], "parameters": AS_OF}).json()
    found = reply["predictions"][0]
    assert (found["churn_30"], found["note"]) == (1, "scheduled to leave on 2026-01-12")


@pytest.mark.parametrize("name", ["e\u0301", 39_999_999_900.0, " 17.0"])
def test_a_logs_id_comes_back_as_it_was_sent(shop_run, name):
    folder = str(shop_run / "out/model")
    client = TestClient(build_app(load_predictor(folder, read_manifest(folder))))
    line = {"customer_id": name, "date": "2025-12-20", "amount": 9, "channel": "store"}
    body = {"instances": [line | {"region": "north"}], "parameters": AS_OF}
    assert client.post("/predict", json=body).json()["predictions"][0]["customer_id"] == name


def test_the_docs_page_needs_no_network_and_its_example_is_answered(client):
    page = client.get("/docs").text
    assert "://" not in page
    assert "<td>monthly_fee</td>" in page
    example = html.unescape(page.partition('spellcheck="false">')[2].partition("</textarea>")[0])
    assert 0 < client.post("/predict", content=example).json()["predictions"][0]["churn_30"] < 1
