"""Opening a table or a transaction log as a model's input, in this process and without Beam."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from churncore.artifacts.json_files import read_result
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.summary import SUMMARY, Summary
from churncore.config import Config
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Input, Source
from churncore.io import storage
from churncore.io.tables.reading import resolve_source
from churncore.outcomes.schema import Schema


@contextmanager
def opened(
    source: Source,
    schema: Schema,
    request: Request,
    moments: Sequence[int | date] = (0,),
    labelled: bool = False,
) -> Iterator[Input]:
    """Open a source as a model's input for the length of a `with` block.

    Args:
        source: The table or log, with any table of attributes.
        schema: The model's columns and features.
        request: The as-of date and the formats to read the source with.
        moments: For a log, when to take snapshots: dates, or days before the as-of date.
        labelled: Whether the rows will be read with their outcomes.

    Yields:
        The input. A log's snapshots are in a temporary folder, which is deleted after the block.
    """
    with tempfile.TemporaryDirectory() as folder:
        yield schema.feature_source.open(Flow(), source, request, folder, moments, labelled)


def source_of(config: Config, schema: Schema) -> Source:
    """Open a config's own tables for a model, after running any query."""
    data, project = config.data, config.cloud.project
    return Source.at(
        resolve_source(data, project), data.customers, schema, project, data.event_sources
    )


def request_for(config: Config) -> Request:
    """Build the request for predicting on a config's own source, with its date and formats.

    A log's unfinished last day is included in the prediction.
    """
    data = config.data
    return Request(
        as_of=data.as_of,
        date_format=data.date_format,
        decimal=data.decimal,
        events=data.event_sources,
    )


def request_after_training(config: Config) -> Request:
    """Like `request_for`, but refuse a newer export if `as_of` is still the day of training.

    The refusal comes when the source is opened, since only its dates show that it is newer.
    """
    summary = read_result(Summary, storage.join(config.output, "data", SUMMARY))
    day = summary.as_of if summary and not summary.ends_in_hindsight else None
    is_from_training = day is not None and config.data.as_of == day
    return request_for(config).model_copy(update={"as_of_is_from_training": is_from_training})


def checked_horizon(horizon: float | None, manifest: Manifest, key: str) -> float:
    """Return `horizon`, or the model's first if it is None, after checking that the data covers it.

    Raises:
        ChurncastError: The horizon is not above 0, or is past the longest time observed in
            training. The message calls the setting `key`.
    """
    horizon = manifest.horizons[0] if horizon is None else horizon
    if not 0 < horizon <= (longest := manifest.observed[1]):
        raise ChurncastError(
            f"{key} is {horizon:g}, beyond the data. It must be above 0 and at most {longest:g}."
        )
    return horizon
