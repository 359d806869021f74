"""The `churncast` command. Each command imports its work only after its arguments are checked."""

from pathlib import Path
from typing import Annotated

import typer

import churncast
from churncast.cli_options import WITH_BEAM_FLAGS, AsOf, BeamFlags, ConfigPath, Customers, Overrides
from churncast.vertex import cli as vertex
from churncore.config_file import load_config, validated
from churncore.console import command

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.add_typer(vertex.app, name="cloud")


def _version(asked: bool) -> None:
    if asked:
        print(f"churncast {churncast.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Predict when each customer is likely to leave."""


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("churncast-demo")) -> None:
    """Simulate customers and run everything on them."""
    from churncast import demo, printing

    print(printing.run_text(demo.demo(folder)))


@app.command()
def init(
    source: Annotated[str, typer.Argument(metavar="FILE", help="A table of customers.")],
) -> None:
    """Print a commented config, guessed from a file's columns."""
    from churncast.starter import starter_config

    print(starter_config(source))


@app.command(context_settings=WITH_BEAM_FLAGS)
def run(path: ConfigPath, flags: BeamFlags = None, overrides: Overrides = None) -> None:
    """Preprocess, train, evaluate and predict."""
    config = load_config(path, overrides or ())
    from churncast import jobs, printing

    print(printing.run_text(jobs.run(config, flags or ())))


@app.command(context_settings=WITH_BEAM_FLAGS)
def preprocess(path: ConfigPath, flags: BeamFlags = None, overrides: Overrides = None) -> None:
    """Turn a table of customers into TFRecords."""
    config = load_config(path, overrides or ())
    from churncast import jobs, printing

    summary = jobs.preprocess(config, flags or ())
    print(printing.summary_text(summary) if summary else "The job is staged.")


@app.command()
def windows(
    path: ConfigPath,
    longest: Annotated[
        int | None, typer.Option(min=1, help="The longest candidate, in days.")
    ] = None,
    step: Annotated[int | None, typer.Option(min=1, help="The days between candidates.")] = None,
    overrides: Overrides = None,
) -> None:
    """Compare inactivity windows for a transaction log, and recommend one."""
    config = load_config(path, overrides or ())
    from churncast import printing, windows

    print(printing.windows_text(windows.choose_window(config, longest, step)))


@app.command()
def train(path: ConfigPath, overrides: Overrides = None) -> None:
    """Train a model on the records."""
    config = load_config(path, overrides or ())
    from churncast import jobs

    print(jobs.train(config))


@app.command()
def tune(path: ConfigPath, overrides: Overrides = None) -> None:
    """Search for better settings, and train the best."""
    config = load_config(path, overrides or ())
    from churncast import printing, tuning

    print(printing.tuned_text(tuning.tune(config)))


@app.command()
def evaluate(path: ConfigPath, overrides: Overrides = None) -> None:
    """Score the model on the test split, beside Kaplan-Meier."""
    config = load_config(path, overrides or ())
    from churncast import jobs, printing

    print(printing.metrics_text(jobs.evaluate(config)))


@app.command(context_settings=WITH_BEAM_FLAGS)
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model folder.")],
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A table or TFRecords.")],
    output: Annotated[
        str, typer.Argument(metavar="OUTPUT", help=".csv, .parquet, .jsonl or bq://.")
    ],
    flags: BeamFlags = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a BigQuery table.")
    ] = False,
    horizons: Annotated[str | None, typer.Option(help="Such as 30,90.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Survival that ends a bucket.")] = None,
    as_of: AsOf = None,
    customers: Customers = None,
    spread: Annotated[
        bool, typer.Option("--spread", help="Add the members' lowest and highest risk.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the three features that raise each risk most.")
    ] = False,
    date_format: Annotated[str | None, typer.Option(help="Where dates are ambiguous.")] = None,
    decimal: Annotated[str | None, typer.Option(help="Where numbers are ambiguous.")] = None,
) -> None:
    """Predict for every row of a table."""
    from churncast import jobs
    from churncore.request import Request

    options = {
        "horizons": None if horizons is None else horizons.split(","),
        "threshold": threshold,
        "as_of": as_of,
        "spread": spread,
        "explain": explain,
        "date_format": date_format,
        "decimal": decimal,
    }
    jobs.predict(
        model,
        source,
        output,
        validated(Request, options, "predict"),
        flags or (),
        overwrite,
        customers,
    )
    print(output)


@app.command()
def serve(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", envvar="AIP_STORAGE_URI", help="A model folder.")
    ],
    port: Annotated[int, typer.Option(envvar="AIP_HTTP_PORT", min=0, max=65535)] = 8080,
    host: Annotated[str, typer.Option(help="The server has no authentication.")] = "127.0.0.1",
) -> None:
    """Answer POST /predict and GET /health over HTTP."""
    from churncast import jobs

    jobs.serve(model, host, port)


@app.command()
def simulate(
    output: Annotated[
        str, typer.Argument(metavar="OUTPUT", help="A .csv, .parquet or .jsonl file.")
    ],
    rows: Annotated[int, typer.Option(min=1, help="How many customers.")] = 10_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    durations: Annotated[
        bool, typer.Option("--durations", help="Tenures in place of dates.")
    ] = False,
    transactions: Annotated[
        bool, typer.Option("--transactions", help="A shop's log in place of subscriptions.")
    ] = False,
    truth: Annotated[str | None, typer.Option(help="A file for the true curves.")] = None,
) -> None:
    """Write made-up customers whose true curves are known."""
    from churncast import demo

    kind = "transactions" if transactions else "durations" if durations else "subscriptions"
    demo.simulate(output, rows, seed, kind, truth)
    print(output)


def main() -> None:
    """Run the command line."""
    with command():
        app(prog_name="churncast")
