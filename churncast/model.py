"""The Python API: fit on a table in memory, predict, save and load."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from churncast.frames import as_part, like
from churncast.importance import permutation_importance
from churncore.arrays import Floats
from churncore.config import Columns, Durations, Settings, Subscriptions
from churncore.config_file import validated
from churncore.console import note
from churncore.curves import Curves, Remaining
from churncore.errors import ChurncastError, suggestion
from churncore.manifest import MANIFEST, Manifest, read_manifest, result_folder
from churncore.request import Request
from preprocessor.in_memory import prepare
from serving.in_memory import observe_table, predict_table
from serving.network import Network, load_network
from serving.surprises import count_surprises, describe
from trainer.dataset import from_observations
from trainer.export import build_scorer, export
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

    def predict(self, frame: Any, **options: Any) -> Any:
        """The columns of `churncast predict`, with a row for each row, in the same kind of table.

        The options are `horizons`, `threshold`, `as_of`, `spread`, `explain`, `date_format` and
        `decimal`.
        """
        request = validated(Request, options, "predict")
        network = replace(self._network, manifest=request.applied_to(self.manifest))
        return like(frame, predict_table(as_part(frame), network, request), row_for_row=True)

    def survival(self, frame: Any, times: ArrayLike) -> Floats:
        """S(time) from the start, with a row for each row and a column for each time.

        It needs only the features. A row whose features cannot be read is NaN.
        """
        at = np.atleast_1d(np.asarray(times, float))
        if at.ndim != 1 or not len(at) or not (np.isfinite(at) & (at >= 0)).all():
            raise ChurncastError("times must be a list of numbers, each 0 or more.")
        curves = self._curves(frame)
        return np.stack([curves.survival(time) for time in at], axis=1)

    def risk(self, frame: Any) -> Floats:
        """One score for ranking, higher for those who leave sooner: minus the mean lifetime."""
        curves = self._curves(frame)
        return -Remaining.after(curves, np.zeros(len(curves))).lifetime(self.manifest.intervals[-1])

    def importance(self, frame: Any, seed: int = 0, **options: Any) -> Any:
        """Each feature's permutation importance, on a table with outcomes; best a held-out one."""
        request = validated(Request, options, "importance")
        customers, reasons = observe_table(as_part(frame), self.manifest.table, request, True)
        usable = customers.where(np.asarray(reasons.is_null()))
        rises = permutation_importance(self._network, usable, seed)
        table = pa.table({"feature": list(rises), "importance": list(rises.values())})
        return like(frame, table, row_for_row=False)

    def plot(self, frame: Any, by: str | None = None, axes: Any = None) -> Any:
        """Draw each row's survival curve, or the mean curve for each value of the column `by`."""
        from churncast.plots import draw_curves

        part, manifest = as_part(frame), self.manifest
        if by is None:
            by = manifest.table.columns.id and part.find(manifest.table.columns.id)
        groups = part.table[part.require(by)] if by else pa.array(range(len(part.table)))
        unit = manifest.table.columns.outcome.unit
        return draw_curves(self._curves(frame), groups, by or "row", unit, axes)

    def save(self, path: Path) -> None:
        """Write a model folder, which `load` and `churncast predict` both take."""
        export(self._network.scorer, self.manifest, os.fspath(path))

    def _curves(self, frame: Any) -> Curves:
        part = as_part(frame)
        table = part.table.select(list(dict.fromkeys(map(part.require, self.features))))
        features = replace(part, schema=table.schema, table=table) if self.features else part
        customers, reasons = observe_table(features, self.manifest.table, Request(), False)
        inputs = self._network.inputs(customers)
        for text in describe(count_surprises(inputs, self.manifest), self.manifest):
            note(text)
        curves = self._network.curves(inputs)
        if self.features:
            curves.logs[:, np.asarray(reasons.is_valid())] = np.nan
        return curves


def fit(frame: Any, **options: Any) -> Model:
    """Train on a table in memory, with no files.

    Name the outcome with `duration=` and `event=`, or with `start=` and `end=`. Any other key of
    the config, or of its `data` section, is an option too. Every row is trained on unless `split`
    is given.
    """
    columns, settings = _sections(options)
    summary, splits = prepare(as_part(frame), columns, settings)
    for text in summary.remarks():
        note(text)
    manifest = summary.manifest()
    train, validation = (from_observations(splits[s], manifest) for s in ("train", "validation"))
    training = Fit(manifest, train, validation, settings)
    run_to_end(training)
    return Model(Network(build_scorer(training.network, manifest), manifest))


def load(path: Path) -> Model:
    """The model in a model folder, or in the output folder around it."""
    folder = result_folder(os.fspath(path), "model", MANIFEST)
    return Model(load_network(folder, read_manifest(folder)))


def _sections(options: dict[str, Any]) -> tuple[Columns, Settings]:
    """Flat options, sorted into the config's sections."""
    kind = "subscriptions" if {"start", "end"} & options.keys() else "durations"
    homes: Sequence[Any] = (
        Subscriptions if kind == "subscriptions" else Durations,
        Columns,
        Settings,
    )
    known = [key for home in homes for key in home.model_fields]
    for key in options.keys() - known:
        raise ChurncastError(f"fit: unknown option {key!r} for {kind}. {suggestion(key, known)}")
    outcome, columns, settings = (
        {key: value for key, value in options.items() if key in home.model_fields} for home in homes
    )
    if not outcome and not {"subscriptions", "durations"} & columns.keys():
        raise ChurncastError("fit: give duration= and event=, or start= and end=.")
    return (
        validated(Columns, ({kind: outcome} if outcome else {}) | columns, "fit"),
        validated(Settings, {"split": {"validation": 0, "test": 0}} | settings, "fit"),
    )
