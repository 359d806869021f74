"""The Python API: fit on a table in memory, predict, save and load."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from churncast.baselines import baseline_of
from churncast.frames import as_part, like
from churncast.importance import permutation_importance
from churncast.trained import like_everyone
from churncore.arrays import Floats
from churncore.config import Columns, Durations, Settings, Subscriptions, Transactions
from churncore.config_file import validated
from churncore.console import note
from churncore.curves import Curves, Remaining
from churncore.errors import ChurncastError, suggestion
from churncore.flows import Flow
from churncore.manifest import Manifest, model_at
from churncore.observations import concatenate
from churncore.request import Request
from churncore.tables.joined import Lookup
from churncore.tables.parts import Part
from churncore.values.numbers import is_numeric
from preprocessor.steps import prepare
from serving.in_memory import predict_table
from serving.inputs import Input, Source, read_input
from serving.network import Network, load_network
from serving.observing import observe_table
from serving.surprises import count_surprises, describe
from trainer.dataset import from_observations
from trainer.export import build_scorer, export
from trainer.finishing import finished
from trainer.fit import Fit
from trainer.training import run_to_end

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Model:
    """A trained model. Every method takes a pandas, Polars or Arrow table."""

    _network: Network

    def __repr__(self) -> str:
        return f"Model(features={self.features}, buckets={self.manifest.buckets})"

    @property
    def manifest(self) -> Manifest:
        """The model's columns, intervals, buckets, horizons and threshold."""
        return self._network.manifest

    @property
    def features(self) -> list[str]:
        """The columns that the model uses."""
        return [feature.name for feature in self.manifest.table.features]

    def predict(self, frame: Any, customers: Any = None, **options: Any) -> Any:
        """The columns of `churncast predict`, in the same kind of table.

        There is a row for each row, or for each active customer of a log. `customers` is their
        table of attributes. The options are `horizons`, `threshold`, `as_of`, `spread`, `explain`,
        `date_format` and `decimal`.
        """
        request, schema = validated(Request, options, "predict"), self.manifest.table
        network = replace(self._network, manifest=request.applied_to(self.manifest))
        part = as_part(frame)
        table, notes = predict_table(self._input(part, customers, request), network, request)
        for text in notes:
            note(text)
        if schema.log and schema.columns.id and not part.holds_text(schema.columns.id):
            typed = part.schema.field(part.require(schema.columns.id)).type
            if is_numeric(typed):
                table = table.set_column(0, table.column_names[0], table[0].cast(typed))
        return like(frame, table, row_for_row=not schema.log)

    def survival(self, frame: Any, times: ArrayLike, customers: Any = None) -> Floats:
        """S(time) from the start, with the rows of `predict` and a column for each time.

        It needs only the features. A row whose features cannot be read is NaN.
        """
        at = np.atleast_1d(np.asarray(times, float))
        if at.ndim != 1 or not len(at) or not (np.isfinite(at) & (at >= 0)).all():
            raise ChurncastError("times must be a list of numbers, each 0 or more.")
        curves = self._curves(frame, customers)
        return np.stack([curves.survival(time) for time in at], axis=1)

    def risk(self, frame: Any, customers: Any = None) -> Floats:
        """One score for ranking: minus the mean lifetime, or a log's mean wait for a purchase."""
        curves, manifest = self._curves(frame, customers), self.manifest
        mean = Remaining.after(curves, np.zeros(len(curves))).lifetime(manifest.intervals[-1])
        return mean if manifest.table.log else -mean

    def importance(self, frame: Any, seed: int = 0, customers: Any = None, **options: Any) -> Any:
        """Each feature's permutation importance, on a table with outcomes; best a held-out one."""
        request, windows = validated(Request, options, "importance"), self.manifest.table.windows
        table = self._input(as_part(frame), customers, request, [int(days) for days in windows])
        observations, reasons = observe_table(table, labelled=True)
        usable = observations.where(np.asarray(reasons.is_null()))
        rises = permutation_importance(self._network, usable, seed)
        result = pa.table({"feature": list(rises), "importance": list(rises.values())})
        return like(frame, result, row_for_row=False)

    def plot(self, frame: Any, by: str | None = None, axes: Any = None) -> Any:
        """Draw each row's survival curve, or the mean curve for each value of the column `by`."""
        from churncast.plots import draw_curves

        part, manifest = as_part(frame), self.manifest
        if manifest.table.log:
            raise ChurncastError("plot takes a row for each customer. For a log, use `survival`.")
        if by is None:
            by = manifest.table.columns.id and part.find(manifest.table.columns.id)
        groups = part.table[part.require(by)] if by else pa.array(range(len(part.table)))
        unit = manifest.table.columns.outcome.unit
        return draw_curves(self._curves(frame), groups, by or "row", unit, axes)

    def save(self, path: Path) -> None:
        """Write a model folder, which `load` and `churncast predict` both take."""
        export(self._network.scorer, self.manifest, os.fspath(path))

    def _input(
        self, part: Part, customers: Any, request: Request, days_back: Sequence[int] = ()
    ) -> Input:
        schema = self.manifest.table
        source = Source([part], _attributes(customers, schema.columns))
        return read_input(Flow(), source, schema, request, None, days_back or (0,))

    def _curves(self, frame: Any, customers: Any = None) -> Curves:
        part, columns = as_part(frame), self.manifest.table.columns
        outcome = {part.find(name) for name in columns.outcome.columns.values()}
        table = part.table.select([name for name in part.schema.names if name not in outcome])
        features = replace(part, schema=table.schema, table=table) if self.features else part
        observations, reasons = observe_table(self._input(features, customers, Request()), False)
        inputs = self._network.inputs(observations)
        for text in describe(count_surprises(inputs, self.manifest), self.manifest):
            note(text)
        curves = self._network.curves(inputs)
        if self.features:
            curves.logs[:, np.asarray(reasons.is_valid())] = np.nan
        return curves


def fit(frame: Any, customers: Any = None, **options: Any) -> Model:
    """Train on a table in memory, with no files.

    Name the outcome with `duration=` and `event=`, with `start=` and `end=`, or for a log with
    `id=` and `time=`. Any other key of the config, or of its `data` section, is an option too.
    Every row is trained on unless `split` is given.
    """
    columns, settings = _sections(options)
    summary, splits = prepare(as_part(frame), columns, settings, _attributes(customers, columns))
    for text in summary.remarks():
        note(text)
    manifest = summary.manifest()
    train, validation = (from_observations(splits[s], manifest) for s in ("train", "validation"))
    training = Fit(manifest, train, validation, settings)
    run_to_end(training)
    manifest = finished(manifest, training, settings)
    network = Network(build_scorer(training.network, manifest), manifest)
    known, unseen = (
        like_everyone(concatenate(splits[s]), manifest) for s in ("train", "validation")
    )
    baseline = baseline_of(
        network, known, (network, unseen) if unseen else None, manifest.horizons[0]
    )
    return Model(replace(network, manifest=manifest.model_copy(update={"baseline": baseline})))


def load(path: Path) -> Model:
    """The model in a model folder, or in the output folder around it."""
    return Model(load_network(*model_at(os.fspath(path))))


def _attributes(customers: Any, columns: Columns) -> Lookup | None:
    if customers is None:
        return None
    if columns.id is None:
        raise ChurncastError("customers= is joined by the id column, so name it with id= in fit.")
    return Lookup([replace(as_part(customers), file="customers")], columns.id)


def _sections(options: dict[str, Any]) -> tuple[Columns, Settings]:
    """Flat options, sorted into the config's sections."""
    kind = "subscriptions" if {"start", "end"} & options.keys() else "durations"
    kind = "transactions" if "time" in options else kind
    kinds = {"subscriptions": Subscriptions, "durations": Durations, "transactions": Transactions}
    homes: Sequence[Any] = (kinds[kind], Columns, Settings)
    known = [key for home in homes for key in home.model_fields]
    for key in options.keys() - known:
        raise ChurncastError(f"fit: unknown option {key!r} for {kind}. {suggestion(key, known)}")
    outcome, columns, settings = (
        {key: value for key, value in options.items() if key in home.model_fields} for home in homes
    )
    if not outcome and not kinds.keys() & columns.keys():
        raise ChurncastError("fit: give duration= and event=, start= and end=, or id= and time=.")
    return (
        validated(Columns, ({kind: outcome} if outcome else {}) | columns, "fit"),
        validated(Settings, {"split": {"validation": 0, "test": 0}} | settings, "fit"),
    )
