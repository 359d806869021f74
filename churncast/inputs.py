"""A table or a log, opened for a model in this process."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from churncore.config import Config
from churncore.errors import ChurncastError
from churncore.flows import Flow
from churncore.manifest import Manifest
from churncore.request import Request
from churncore.schema import Schema
from serving.inputs import Input, Source, read_input


@contextmanager
def opened(
    source: Source, schema: Schema, request: Request, moments: Sequence[int | date] = (0,)
) -> Iterator[Input]:
    """The input, while a log's snapshots wait in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        yield read_input(Flow(), source, schema, request, folder, moments)


def request_for(config: Config) -> Request:
    """How a config's own source is read for prediction. A log's unfinished last day counts."""
    data, dated = config.data, config.data.subscriptions or config.data.transactions
    return Request(
        as_of=dated.as_of if dated else None, date_format=data.date_format, decimal=data.decimal
    )


def checked_horizon(horizon: float | None, manifest: Manifest, key: str) -> float:
    """The horizon that was asked for, or else the model's first, if the data reaches it."""
    horizon = manifest.horizons[0] if horizon is None else horizon
    if not 0 < horizon <= (longest := manifest.observed[1]):
        raise ChurncastError(
            f"{key} is {horizon:g}, beyond the data. It must be above 0 and at most {longest:g}."
        )
    return horizon
