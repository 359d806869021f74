"""The `churncast` command. Each command imports its work only after its arguments are checked."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import churncast
from churncast.cli import cloud as vertex
from churncast.cli.options import (
    WITH_BEAM_FLAGS,
    AsOf,
    BeamFlags,
    ConfigPath,
    Customers,
    DateFormat,
    Decimal,
    Events,
    Json,
    ModelPath,
    Overrides,
)
from churncore.config import PromotionJob
from churncore.config.loading import load_config, load_settings, validated
from churncore.console import command
from churncore.errors import ChurncastError, without_passwords

if TYPE_CHECKING:
    from churncore.config.request import Request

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
    from churncast.jobs import demo
    from churncast.report import printing

    print("\n\n".join(map(printing.run_text, demo.demo(folder))))


@app.command()
def init(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="A table of customers, and any of their events."),
    ],
) -> None:
    """Print a commented config, guessed from the files' columns."""
    from churncast.scaffold.config import starter_config

    print(starter_config(*sources))


@app.command(context_settings=WITH_BEAM_FLAGS)
def run(path: ConfigPath, flags: BeamFlags = None, overrides: Overrides = None) -> None:
    """Preprocess, train, evaluate, predict and report."""
    config = load_config(path, overrides or ())
    from churncast.jobs.run import run
    from churncast.report import printing

    print(printing.run_text(run(config, flags or ())))


@app.command(context_settings=WITH_BEAM_FLAGS)
def preprocess(path: ConfigPath, flags: BeamFlags = None, overrides: Overrides = None) -> None:
    """Turn a table of customers into TFRecords."""
    config = load_config(path, overrides or ())
    from churncast.jobs.preprocess import preprocess
    from churncast.report import printing

    summary = preprocess(config, flags or ())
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
    from churncast.jobs import windows
    from churncast.report import printing

    print(printing.windows_text(windows.choose_window(config, longest, step)))


@app.command()
def train(path: ConfigPath, overrides: Overrides = None) -> None:
    """Train a model on the records."""
    config = load_config(path, overrides or ())
    from churncast.jobs.train import train

    print(train(config))


@app.command()
def tune(path: ConfigPath, overrides: Overrides = None) -> None:
    """Search for better settings, and train the best."""
    config = load_config(path, overrides or ())
    from churncast.jobs import tune as tuning
    from churncast.report import printing

    print(printing.tuned_text(tuning.tune(config)))


@app.command()
def evaluate(path: ConfigPath, overrides: Overrides = None) -> None:
    """Score the model on the test split, beside Kaplan-Meier."""
    config = load_config(path, overrides or ())
    from churncast.jobs.evaluate import evaluate
    from churncast.report import printing

    print(printing.metrics_text(evaluate(config)))


@app.command()
def backtest(path: ConfigPath, overrides: Overrides = None) -> None:
    """Train and score at past dates, beside gradient boosting."""
    config = load_config(path, overrides or ())
    from churncast.jobs.backtest import backtest
    from churncast.report import printing

    print(printing.backtest_text(backtest(config)))


@app.command(context_settings=WITH_BEAM_FLAGS)
def predict(
    model: ModelPath,
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A table or TFRecords.")],
    output: Annotated[
        str,
        typer.Argument(metavar="OUTPUT", help=".csv, .parquet, .jsonl, bq:// or DATABASE#TABLE."),
    ],
    flags: BeamFlags = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a table that is already there.")
    ] = False,
    append: Annotated[
        bool, typer.Option("--append", help="Add to a SQL table, under the as-of date.")
    ] = False,
    horizons: Annotated[str | None, typer.Option(help="Such as 30,90.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The chance of staying at which a bucket is chosen.")
    ] = None,
    as_of: AsOf = None,
    customers: Customers = None,
    events: Events = None,
    spread: Annotated[
        bool,
        typer.Option(
            "--spread", help="Add the lowest and highest risk among the model's networks."
        ),
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the three main reasons for each risk.")
    ] = False,
    date_format: DateFormat = None,
    decimal: Decimal = None,
) -> None:
    """Predict for every row of a table."""
    from churncast.jobs.predict import predict

    options = {
        "horizons": None if horizons is None else horizons.split(","),
        "threshold": threshold,
        "as_of": as_of,
        "spread": spread,
        "explain": explain,
        "date_format": date_format,
        "decimal": decimal,
    }
    predict(
        model,
        source,
        output,
        _request(events, **options),
        flags or (),
        overwrite,
        customers,
        append,
    )
    print(without_passwords(output))


@app.command()
def score(path: ConfigPath, overrides: Overrides = None) -> None:
    """Predict for the config's source, and check it for drift as `monitor` does."""
    config = load_config(path, overrides or ())
    from churncast.jobs.score import score
    from churncast.report import printing

    result = score(config)
    print(f"{printing.monitoring_text(result.monitoring)}\n\nPredictions: {result.predictions}")
    raise typer.Exit(result.monitoring.status)


@app.command()
def rollback(
    path: ConfigPath,
    to: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="An entry of the output's history folder.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Go back to the model before the current one."""
    config = load_config(path, overrides or ())
    from churncast.jobs.train import rollback

    print(f"The current model is now that of {rollback(config, to)}.")


@app.command()
def decide(path: ConfigPath, overrides: Overrides = None) -> None:
    """List whom to contact, by expected gain."""
    config = load_config(path, overrides or ())
    from churncast.jobs.decide import decide
    from churncast.report import printing

    print(printing.decided_text(decide(config)))


@app.command()
def forecast(path: ConfigPath, overrides: Overrides = None) -> None:
    """Forecast customers and revenue by month, and each customer's value."""
    config = load_config(path, overrides or ())
    from churncast.jobs.forecast import forecast
    from churncast.report import printing

    print(printing.forecast_text(forecast(config)))


@app.command()
def promotions(path: ConfigPath, overrides: Overrides = None) -> None:
    """Measure an offer's effect, and rank customers by what it earns on them."""
    config = load_settings(PromotionJob, path, overrides or ())
    from churncast.promotions import job
    from churncast.report import printing

    print(printing.promotions_text(job.run(config)))


@app.command()
def compare(
    champion: Annotated[str, typer.Argument(metavar="MODEL", help="The champion's folder.")],
    challenger: Annotated[str, typer.Argument(metavar="MODEL", help="The challenger's.")],
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A table or a log, with outcomes.")
    ],
    horizon: Annotated[float | None, typer.Option(help="Default: the champion's first.")] = None,
    value: Annotated[float | None, typer.Option(help="What keeping a customer is worth.")] = None,
    cost: Annotated[float | None, typer.Option(help="What a contact costs.")] = None,
    save_rate: Annotated[
        float | None, typer.Option(help="The share of leavers that it keeps.")
    ] = None,
    customers: Customers = None,
    events: Events = None,
    as_of: AsOf = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    json: Json = False,
) -> None:
    """Compare two models on the same customers: ranking, calibration and decisions."""
    from churncast.decisions.rules import costs_of
    from churncast.evaluation import comparison
    from churncast.report import printing

    request = _request(events, as_of=as_of, date_format=date_format, decimal=decimal)
    costs = costs_of(value, cost, save_rate)
    result = comparison.compare((champion, challenger), source, customers, request, horizon, costs)
    print(result.model_dump_json(indent=1) if json else printing.comparison_text(result))


@app.command()
def monitor(
    model: ModelPath,
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A later table or log.")],
    customers: Customers = None,
    events: Events = None,
    as_of: AsOf = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    json: Json = False,
) -> None:
    """Look for drift. Exits with 3 if there is some, and with 4 if the model has got worse."""
    from churncast.monitoring import monitor as monitoring
    from churncast.report import printing

    request = _request(events, as_of=as_of, date_format=date_format, decimal=decimal)
    result = monitoring.monitor(model, source, customers, request)
    print(result.model_dump_json(indent=1) if json else printing.monitoring_text(result))
    raise typer.Exit(result.status)


@app.command()
def serve(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", envvar="AIP_STORAGE_URI", help="A model folder.")
    ],
    port: Annotated[int, typer.Option(envvar="AIP_HTTP_PORT", min=0, max=65535)] = 8080,
    host: Annotated[str, typer.Option(help="The server has no authentication.")] = "127.0.0.1",
) -> None:
    """Answer POST /predict and GET /health over HTTP."""
    from churncast.jobs.serve import serve

    serve(model, host, port)


@app.command()
def simulate(
    output: Annotated[
        str, typer.Argument(metavar="OUTPUT", help="A .csv, .parquet or .jsonl file, or a folder.")
    ],
    rows: Annotated[int, typer.Option(min=1, help="How many customers.")] = 10_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    durations: Annotated[
        bool, typer.Option("--durations", help="Tenures in place of dates.")
    ] = False,
    transactions: Annotated[
        bool, typer.Option("--transactions", help="A shop's log in place of subscriptions.")
    ] = False,
    promotions: Annotated[
        bool, typer.Option("--promotions", help="Eight weeks of offers and spend.")
    ] = False,
    events: Annotated[
        bool, typer.Option("--events", help="A folder of customers, usage, tickets and invoices.")
    ] = False,
    truth: Annotated[str | None, typer.Option(help="A file for the true curves.")] = None,
) -> None:
    """Write made-up customers whose true curves are known."""
    from churncast.jobs import demo

    flags = {
        "durations": durations,
        "transactions": transactions,
        "promotions": promotions,
        "events": events,
    }
    demo.simulate(output, rows, seed, [kind for kind in flags if flags[kind]], truth)
    print(output)


def _request(events: list[str] | None, **options: object) -> Request:
    """Validate a command's prediction options as a `Request`."""
    from churncore.config.request import Request

    if unnamed := [text for text in events or () if "=" not in text]:
        raise ChurncastError(f"--events {unnamed[0]}: write NAME=FILE, such as usage=usage.csv.")
    paths = dict(text.split("=", 1) for text in events or ())
    return validated(Request, {**options, "events": paths}, "")


def main() -> None:
    """Run the command line."""
    with command():
        app(prog_name="churncast")
