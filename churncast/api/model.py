"""`Model`, a trained model that predicts on tables in memory, and `load`, which opens one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from churncast.api.frames import attributes_of, event_parts
from churncast.evaluation.importance import permutation_importance
from churncore.arrays import Floats
from churncore.artifacts.manifest import (
    KERAS_MODEL,
    MODEL_FORMAT,
    ONNX_MODEL,
    SAVED_MODEL,
    Manifest,
    model_at,
)
from churncore.artifacts.model_folder import read_saved_model, write_model
from churncore.config.loading import validated
from churncore.config.request import Request
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Input, Source, check_event_names
from churncore.io import storage
from churncore.io.frames import as_part, to_frame_like
from churncore.io.tables.join import joined
from churncore.io.tables.parts import Part
from churncore.outcomes.weights import copied
from churncore.parsing.numbers import is_numeric
from churncore.survival.curves import Curves, Remaining
from churncore.survival.incidence import churn_by_cause
from churncore.survival.predictor import curves_of
from serving.in_memory import predict_table
from serving.input_checks import check_inputs, describe
from serving.inputs.feature_rows import read_feature_rows
from serving.inputs.observations import observe_table
from serving.models.loading import load_predictor
from serving.models.onnx_predictor import OnnxPredictor

if TYPE_CHECKING:
    from trainer.models.hazard import HazardModel

Path = str | os.PathLike[str]
_FEATURES_SHOWN = 12


@dataclass(frozen=True)
class Model:
    """A trained churn model, as `churncast.fit` and `churncast.load` return it.

    Its methods take a pandas, Polars or Arrow table with a row for each customer. A model that was
    trained on a transaction log takes a log instead, and gives a row for each active customer.
    """

    _predictor: OnnxPredictor
    _files: dict[str, bytes]
    """The folder's other networks, by path. A model that was just fitted has no SavedModel yet."""

    def __repr__(self) -> str:
        manifest, schema = self.manifest, self.manifest.table
        more = len(self.features) - _FEATURES_SHOWN
        facts = {
            "trained on": schema.columns.kind + (f" as of {schema.as_of}" if schema.as_of else ""),
            "horizons": f"{', '.join(f'{h:g}' for h in manifest.horizons)} {schema.columns.unit}",
            "features": ", ".join(self.features[:_FEATURES_SHOWN])
            + (f" and {more} more" if more > 0 else ""),
            "causes": ", ".join(self.causes),
        }
        lines = (f"  {name}: {text}".rstrip() for name, text in facts.items() if text)
        return "\n".join(["churncast.Model", *lines])

    @property
    def manifest(self) -> Manifest:
        """The model's description: its columns, time grid, buckets, horizons and threshold."""
        return self._predictor.manifest

    @property
    def features(self) -> list[str]:
        """The names of the columns that the model uses as features."""
        return [feature.name for feature in self.manifest.table.features]

    @property
    def causes(self) -> list[str]:
        """The causes of leaving that each get a risk. It is empty unless there are several."""
        return list(self.manifest.table.causes)

    def to_keras(self) -> "HazardModel":
        """Return a copy of the network as a Keras model.

        It is the model that `save` writes as `model.keras`. Changing it does not change this one.

        Returns:
            A `HazardModel`, which maps raw features to each member's hazard logits.

        Raises:
            ChurncastError: The model comes from an earlier release, which kept no `model.keras`.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
            >>> model.to_keras().members
            1
        """
        from trainer.models.files import from_bytes, no_keras_model

        if KERAS_MODEL not in self._files:
            raise no_keras_model("This model")
        return from_bytes(self._files[KERAS_MODEL])

    def predict(
        self,
        frame: Any,
        customers: Any = None,
        events: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Predict each customer's survival, churn probability and lifetime bucket.

        Args:
            frame: A table with the model's features, or a transaction log. Its start dates or
                durations give each customer's tenure so far, which is 0 without them.
            customers: The table of attributes, if the model was trained with one.
            events: Its tables of events, by name, if it was trained with any.
            **options: Any of the keys below.

        Keyword Args:
            horizons (list[float]): The h of `survival_<h>` and `churn_<h>`. Default: the model's.
            threshold (float): The survival at which a customer's bucket ends. Default: the model's.
            as_of (date | str): The day on which the data was taken. Default: as its dates show.
            spread (bool): Add the lowest and highest `churn_<h>` among the ensemble's members.
            explain (bool): Add the three features that raise each customer's risk most.
            date_format (str): Such as `%d/%m/%Y`, where the dates are ambiguous.
            decimal (str): The decimal mark, where the numbers are ambiguous.

        Returns:
            The same kind of table as `frame`, with the columns of `churncast predict`, which
            docs/commands.md describes. It has a row for each input row, or for each active customer
            of a log. A row that cannot be scored has the reason in `note`.

        Raises:
            ChurncastError: An option is wrong, a column is missing, or no row can be scored.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
            >>> predictions = model.predict(table[:5], horizons=[30])
            >>> predictions[["survival_30", "churn_30", "bucket"]].shape
            (5, 3)
        """
        request, schema = validated(Request, options, "predict"), self.manifest.table
        predictor = self._predictor.with_manifest(request.applied_to(self.manifest))
        part = as_part(frame)
        table, notes = predict_table(
            self._input(part, customers, events, request), predictor, request
        )
        for text in notes:
            note(text)
        row_for_row = schema.feature_source.row_for_row
        if not row_for_row and schema.columns.id and not part.holds_text(schema.columns.id):
            id_type = part.schema.field(part.require(schema.columns.id)).type
            if is_numeric(id_type):
                table = table.set_column(0, table.column_names[0], table[0].cast(id_type))
        return to_frame_like(frame, table, row_for_row)

    def survival(
        self,
        frame: Any,
        times: ArrayLike,
        customers: Any = None,
        events: Mapping[str, Any] | None = None,
    ) -> Floats:
        """Compute S(t), each customer's probability of staying longer than each of `times`.

        Time runs from the customer's start, whatever their tenure so far. For a transaction log,
        S(t) is the probability of no purchase within the next t days.

        Args:
            frame: A table with the model's features, or a log. Outcome columns are not needed.
            times: The times, each 0 or more, in the model's unit.
            customers: The table of attributes, if the model was trained with one.
            events: Its tables of events, by name, if it was trained with any.

        Returns:
            Probabilities, shape (rows, times), with the rows of `predict`. A row whose features
            cannot be read is NaN.

        Raises:
            ChurncastError: `times` is not a list of numbers, each 0 or more.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
            >>> model.survival(table[:5], [30, 365]).shape
            (5, 2)
        """
        at, curves = _checked_times(times), self._curves(frame, customers, events)
        return np.stack([curves.survival(time) for time in at], axis=1)

    def cumulative_incidence(
        self,
        frame: Any,
        times: ArrayLike,
        customers: Any = None,
        events: Mapping[str, Any] | None = None,
    ) -> dict[str, Floats]:
        """Compute each customer's probability of having left for each cause by each of `times`.

        Time runs from the customer's start. The causes add up to 1 less `survival`.

        Args:
            frame: A table with the model's features. Outcome columns are not needed.
            times: The times, each 0 or more, in the model's unit.
            customers: The table of attributes, if the model was trained with one.
            events: Its tables of events, by name, if it was trained with any.

        Returns:
            For each of `causes`: probabilities, shape (rows, times), with the rows of `predict`.

        Raises:
            ChurncastError: The model has no causes, or `times` is wrong.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> table["why"] = (table.index % 3 == 0).choose(["cancelled", "unpaid"])
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> roles = {"duration": "tenure", "event": "churned", "cause": "why"}
            >>> model = churncast.fit(table, **roles, **quick)
            >>> model.cumulative_incidence(table[:5], [30, 365])["unpaid"].shape
            (5, 2)
        """
        if not self.causes:
            raise ChurncastError(
                "This model has no causes. Train it with a `cause` column that has several."
            )
        at, curves = _checked_times(times), self._curves(frame, customers, events)
        risks = churn_by_cause(Remaining.after(curves, np.zeros(len(curves))), at.tolist())
        return dict(zip(self.causes, risks.transpose(1, 2, 0), strict=True))

    def risk(
        self, frame: Any, customers: Any = None, events: Mapping[str, Any] | None = None
    ) -> Floats:
        """Compute one score for ranking customers, which is higher for those who churn sooner.

        The score is minus the mean lifetime, counted up to the end of the model's time grid. For a
        transaction log, it is the mean wait for the next purchase.

        Args:
            frame: A table with the model's features, or a log. Outcome columns are not needed.
            customers: The table of attributes, if the model was trained with one.
            events: Its tables of events, by name, if it was trained with any.

        Returns:
            Scores in the model's unit of time, shape (rows,), with the rows of `predict`.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
            >>> risk = model.risk(table[:5])
            >>> risk.shape, bool((risk < 0).all())
            ((5,), True)
        """
        curves, manifest = self._curves(frame, customers, events), self.manifest
        mean = Remaining.after(curves, np.zeros(len(curves))).lifetime(manifest.intervals[-1])
        return manifest.table.churn.risk_sign * mean

    def importance(
        self,
        frame: Any,
        seed: int = 0,
        customers: Any = None,
        events: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Compute each feature's permutation importance.

        Args:
            frame: A table with features and outcomes, or a log. Prefer rows that the model was not
                trained on.
            seed: Fixes the shuffles and the sample of rows.
            customers: The table of attributes, if the model was trained with one.
            events: Its tables of events, by name, if it was trained with any.
            **options: Any of the keys below. The other options of `predict` have no effect here.

        Keyword Args:
            as_of (date | str): The day on which the data was taken. Default: as its dates show.
            date_format (str): Such as `%d/%m/%Y`, where the dates are ambiguous.
            decimal (str): The decimal mark, where the numbers are ambiguous.

        Returns:
            The same kind of table as `frame`, with a row for each `feature`, the most important
            first. `importance` is the rise in the mean negative log-likelihood when that feature is
            shuffled.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
            >>> list(model.importance(table).columns)
            ['feature', 'importance']
        """
        request, windows = validated(Request, options, "importance"), self.manifest.table.windows
        table = self._input(
            as_part(frame),
            customers,
            events,
            request,
            [int(days) for days in windows],
            labelled=True,
        )
        observations, reasons = observe_table(table, labelled=True)
        usable = copied(observations.where(np.asarray(reasons.is_null())), table.schema.copies)[0]
        rises = permutation_importance(self._predictor, usable, seed)
        result = pa.table({"feature": list(rises), "importance": list(rises.values())})
        return to_frame_like(frame, result, row_for_row=False)

    def plot(
        self,
        frame: Any,
        by: str | None = None,
        axes: Any = None,
        customers: Any = None,
        events: Mapping[str, Any] | None = None,
    ) -> Any:
        """Draw each customer's survival curve, or the mean curve of each group.

        Args:
            frame: A table with the model's features and a row for each customer.
            by: The column to group by. Default: the id, or without one a curve for each row.
            axes: The Matplotlib axes to draw on. Default: those of a new figure.
            customers: The table of attributes, if the model was trained with one.
            events: Its tables of events, by name, if it was trained with any.

        Returns:
            The Matplotlib axes.

        Raises:
            ChurncastError: There would be more than ten curves, or the model is for a log.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
            >>> model.plot(table, by="plan").get_ylabel()
            'Still a customer'
        """
        from churncast.api.plots import draw_curves

        part, manifest = as_part(frame), self.manifest
        if not manifest.table.feature_source.row_for_row:
            raise ChurncastError("plot takes a row for each customer. For a log, use `survival`.")
        if by is None:
            by = manifest.table.columns.id and part.find(manifest.table.columns.id)
        groups = part.table[part.require(by)] if by else pa.array(range(len(part.table)))
        unit = manifest.table.columns.unit
        return draw_curves(self._curves(frame, customers, events), groups, by or "row", unit, axes)

    def save(self, path: Path) -> None:
        """Write the model to a folder, which `churncast.load` and `churncast predict` both take.

        Args:
            path: The folder to write, local or at `gs://`. A model already there is replaced.

        Examples:
            >>> import churncast, pandas as pd
            >>> table = pd.read_csv("configs/data/durations.csv")
            >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
            >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
            >>> model.save("runs/saved")
            >>> churncast.load("runs/saved").features == model.features
            True
        """
        files = self._files | {ONNX_MODEL: self._predictor.network}
        if not any(name.startswith(SAVED_MODEL) for name in files):
            from trainer.export import to_saved_model

            files |= to_saved_model(self.to_keras(), self.manifest)
        manifest = self.manifest.model_copy(update={"format_version": MODEL_FORMAT})
        write_model(os.fspath(path), files, manifest)

    def _input(
        self,
        part: Part,
        customers: Any,
        events: Mapping[str, Any] | None,
        request: Request,
        days_back: Sequence[int] = (),
        labelled: bool = False,
    ) -> Input:
        """Open a table or a log as model input. A log gets a snapshot at each of `days_back`."""
        schema = self.manifest.table
        check_event_names(events or (), schema)
        source = Source([part], attributes_of(customers, schema.columns), event_parts(events or {}))
        return schema.feature_source.open(
            Flow(), source, request, None, days_back or (0,), labelled
        )

    def _curves(self, frame: Any, customers: Any, events: Mapping[str, Any] | None) -> Curves:
        """Compute the survival curves from the features alone, ignoring any outcome columns."""
        part, schema = as_part(frame), self.manifest.table
        if schema.feature_source.are_columns:
            source = Source([part], attributes_of(customers, schema.columns))
            parts = joined(source.parts, source.attributes)
            observations, reasons = read_feature_rows(parts, schema.feature_set, None, None)
        else:
            table = self._input(part, customers, events, Request())
            observations, reasons = observe_table(table, labelled=False)
            observations = table.schema.churn.at_start(observations) or observations
        inputs = self._predictor.encode(observations)
        for text in describe(check_inputs(inputs, self.manifest), self.manifest):
            note(text)
        curves = curves_of(self._predictor, inputs)
        curves.logs[:, np.asarray(reasons.is_valid())] = np.nan
        return curves


def load(path: Path) -> Model:
    """Open a trained model.

    Args:
        path: A model folder, or the output folder of a job, which holds one. It may be local or at
            `gs://`.

    Returns:
        The model, ready to predict.

    Raises:
        ChurncastError: There is no model at `path`, or it is damaged.

    Examples:
        >>> import churncast, pandas as pd
        >>> table = pd.read_csv("configs/data/durations.csv")
        >>> quick = {"model": {"members": 1}, "training": {"epochs": 2}}
        >>> model = churncast.fit(table, duration="tenure", event="churned", **quick)
        >>> model.save("runs/notebook")
        >>> "plan" in churncast.load("runs/notebook").features
        True
    """
    folder, manifest = model_at(os.fspath(path))
    predictor, files = load_predictor(folder, manifest), read_saved_model(folder)
    if storage.is_file(keras_path := storage.join(folder, KERAS_MODEL)):
        files[KERAS_MODEL] = storage.read_bytes(keras_path)
    return Model(predictor, files)


def _checked_times(times: ArrayLike) -> Floats:
    at = np.atleast_1d(np.asarray(times, float))
    if at.ndim != 1 or not len(at) or not (np.isfinite(at) & (at >= 0)).all():
        raise ChurncastError("times must be a list of numbers, each 0 or more.")
    return at
