import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
import yaml
from filelock import FileLock

from churncast import simulated_business, simulation
from churncast.jobs.run import run as run_job
from churncore.config import Columns, Config, Settings
from churncore.io.tables.reading import open_source
from churncore.io.tables.writing import write_table
from preprocessor.in_memory import prepare

ROOT = Path(__file__).parent.parent
DATES = {"start": "start_date", "end": "end_date", "active": "active"}


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def exports(real_data):
    return real_data.parent / "exports"


@pytest.fixture(scope="session")
def simulated():
    def table(rows, seed=0):
        return pa.Table.from_batches(simulation.subscribers(rows, seed))

    return table


@pytest.fixture(scope="session")
def save():
    def write(table, path):
        write_table(str(path), table.schema, table.to_batches())
        return path

    return write


@pytest.fixture(scope="session")
def run_once(tmp_path_factory, worker_id):
    """Run the job that a function lays out in a folder, once for all of the tests' processes."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def run(name, lay_out):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name / "out/report.html").exists():
                (shared / name).mkdir(exist_ok=True)
                (shared / name / "config.yaml").write_text(yaml.safe_dump(lay_out(shared / name)))
                run_job(shared / name / "config.yaml")
        return shared / name

    return run


@pytest.fixture(scope="session")
def trained(run_once, simulated, save):
    """One whole job on simulated subscribers. Tests read its folder and never write to it."""

    def lay_out(folder):
        save(simulated(6000), folder / "customers.csv")
        data = {"source": "customers.csv", "id": "customer_id", "subscriptions": DATES}
        return {"data": data, "buckets": [60, 120, 180, 240], "horizons": [30, 90], "output": "out"}

    return run_once("trained", lay_out)


@pytest.fixture(scope="session")
def shop_run(run_once, save):
    """The same for a simulated shop's log, in which only some customers have attributes."""

    def lay_out(folder):
        save(pa.Table.from_batches(simulation.transactions(1500)), folder / "log.csv")
        attributes = {"customer_id": range(1, 1201), "region": ["north", "south"] * 600}
        save(pa.table(attributes), folder / "customers.csv")
        data = {"source": "log.csv", "customers": "customers.csv", "id": "customer_id"}
        data["transactions"] = {"time": "date", "amount": "amount", "window": 90}
        return {"data": data, "model": {"members": 2}, "output": "out"}

    return run_once("shop", lay_out)


@pytest.fixture(scope="session")
def business():
    """A simulated business's tables by name, as pandas frames."""
    (tables,) = simulated_business.business(4000)
    return {name: table.to_pandas(date_as_object=False) for name, table in tables.items()}


@pytest.fixture(scope="session")
def business_run(run_once, business):
    """One whole job on that business, with its three tables of events."""

    def lay_out(folder):
        for name, frame in business.items():
            frame.to_csv(folder / f"{name}.csv", index=False)
        times = {"usage": "date", "tickets": "opened_at", "invoices": "invoice_date"}
        data = {"source": "customers.csv", "id": "customer_id"}
        data["subscriptions"] = {"start": "start_date", "end": "end_date"}
        data["events"] = {n: {"source": f"{n}.csv", "time": time} for n, time in times.items()}
        decision = {"value": "monthly_fee * 12", "cost": 1, "save_rate": 0.3, "capacity": 150}
        return {"data": data, "horizons": [30, 90], "decision": decision, "output": "out"}

    return run_once("business", lay_out)


@pytest.fixture
def config_for(tmp_path):
    def config(source, data, **settings):
        data = {"source": source and str(source), **data}
        return Config(**{"data": data, "output": str(tmp_path / "out"), **settings})

    return config


@pytest.fixture
def read(tmp_path):
    """Preprocess some text, or a file, in memory. Every row goes to the training split."""

    def preprocess(content, name="customers.csv", **columns):
        path = content
        if not isinstance(content, Path):
            path = tmp_path / name
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        settings = Settings(split={"validation": 0, "test": 0})
        (part,) = open_source(str(path))
        summary, splits = prepare(part, Columns(**columns), settings)
        return summary, pa.Table.from_batches(some.batch for some in splits["train"]).to_pydict()

    return preprocess


@pytest.fixture(scope="session")
def python():
    """Run Python in a process of its own."""

    def run(*arguments, cwd=None):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def free_port():
    def port():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return port


_LOOK = """
document.querySelectorAll("details").forEach(one => one.open = true);
return {
    title: document.title,
    text: document.body.innerText,
    sentences: [...document.querySelectorAll(".lead li")].map(one => one.innerText),
    pictures: [...document.images].filter(one => one.naturalWidth > 0).length,
    overflow: document.documentElement.scrollWidth - window.visualViewport.width,
    fetched: performance.getEntriesByType("resource").length + document.scripts.length,
};
"""


@pytest.fixture(scope="session")
def look_at():
    """Open a page in headless Chromium, check that it is whole, and give what it shows."""
    from selenium import webdriver

    browser, driver = (shutil.which(name) for name in ("chromium", "chromedriver"))
    if not (browser and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    for flag in (*flags.split(), "disable-component-update", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")

    def look(path, width):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        chrome.get(path.as_uri())
        page = chrome.execute_script(_LOOK)
        assert (page["overflow"], page["fetched"], chrome.get_log("browser")) == (0, 0, [])
        assert path.stat().st_size < 3e6
        return page

    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield look


@pytest.fixture
def copy_of(tmp_path):
    """Copy a shared job's folder, so that a test may write to it."""
    return lambda folder: shutil.copytree(folder, tmp_path / "copy")
