"""The `churncast cloud` commands, which run jobs on Vertex AI."""

from typing import TYPE_CHECKING, Annotated

import typer

from churncast.cli.options import AsOf, ConfigPath, Overrides
from churncore.config.loading import load_config, validated

if TYPE_CHECKING:
    from churncast.vertex.jobs import Vertex

app = typer.Typer(no_args_is_help=True, help="Run jobs on Vertex AI.", rich_markup_mode=None)

DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the request, and send nothing.")]
Wait = Annotated[bool, typer.Option(help="Wait for the job, or return its name at once.")]


def _vertex(path: str, overrides: list[str] | None, dry_run: bool, wait: bool) -> Vertex:
    """Load the config, and only then make the slow import of the Vertex AI jobs."""
    config = load_config(path, overrides or ())
    from churncast.vertex.jobs import Vertex

    return Vertex(config, dry_run, wait)


@app.command()
def train(
    path: ConfigPath, overrides: Overrides = None, dry_run: DryRun = False, wait: Wait = True
) -> None:
    """Train on the records in the output folder."""
    print(_vertex(path, overrides, dry_run, wait).train())


@app.command()
def tune(
    path: ConfigPath, overrides: Overrides = None, dry_run: DryRun = False, wait: Wait = True
) -> None:
    """Search for better settings."""
    print(_vertex(path, overrides, dry_run, wait).tune())


@app.command()
def upload(
    path: ConfigPath,
    deploy: Annotated[
        bool, typer.Option("--endpoint", help="Also deploy to a new endpoint.")
    ] = False,
    overrides: Overrides = None,
    dry_run: DryRun = False,
    wait: Wait = True,
) -> None:
    """Put the model in the model registry."""
    print(_vertex(path, overrides, dry_run, wait).upload(deploy))


@app.command()
def predict(
    path: ConfigPath,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="What `upload` printed.")],
    source: Annotated[str, typer.Argument(metavar="INPUT", help="TFRecords, JSON Lines or bq://.")],
    output: Annotated[str, typer.Argument(metavar="OUTPUT", help="A gs:// folder or bq://.")],
    as_of: AsOf = None,
    overrides: Overrides = None,
    dry_run: DryRun = False,
    wait: Wait = True,
) -> None:
    """Run a batch prediction job with a registered model."""
    from churncore.config.request import Request

    day = validated(Request, {"as_of": as_of}, "predict").as_of
    print(_vertex(path, overrides, dry_run, wait).predict(model, source, output, day))
