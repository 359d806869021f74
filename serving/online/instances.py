"""Validating and answering the JSON body of an online prediction request."""

import base64
import binascii
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import date
from typing import Annotated, Any, NotRequired

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from churncore.config import Section, Threshold, Times
from churncore.config.request import Request
from churncore.errors import ChurncastError, shortened
from churncore.events.event_tables import event_names
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Source, can_join, prediction_roles
from churncore.io.tables.join import Lookup
from churncore.io.tables.parts import MemoryPart, Part, Rows, plain_name
from churncore.io.tables.where import filtered, where_columns
from churncore.outcomes.observations import observe, typed_ids
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.ids import id_text
from churncore.spells.pipeline import join_spells
from churncore.spells.task import JoinTask
from churncore.survival.predictor import Predictor
from serving.in_memory import predict_table
from serving.inputs.record_files import parse_records
from serving.predictions import ScoringLog, predictions, score

MAX_INSTANCES = 20_000
MAX_HORIZONS = 50

_Text = str | int | float | bool | None
_Digits = Annotated[str, Field(pattern="^[^,]*$")]  # 1,250 could be either of two numbers.
_Number = Annotated[float, Field(allow_inf_nan=False)] | _Digits | None


class Parameters(Section):
    """The options of a request."""

    as_of: date | None = None
    """The day to which tenures run. Default: today."""
    horizons: Annotated[Times, Field(max_length=MAX_HORIZONS)] | None = None
    """How far ahead to look, such as [30, 90]. Default: the model's."""
    threshold: Threshold | None = None
    """The survival at which a customer's bucket ends. Default: the model's."""
    spread: bool = False
    """Add the lowest and highest risk among the ensemble's members."""
    explain: bool = False
    """Add the three main reasons for each risk."""
    keep_bad_rows: bool = False
    """Give an instance that cannot be scored a `note`, as a batch job does, and no 422."""
    absent_is_null: bool = False
    """Read a field that an instance lacks as null, since BigQuery's JSON leaves nulls out."""


class Service:
    """Answers requests in Vertex AI's format: `{"instances": [...], "parameters": {...}}`."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._schema = predictor.manifest.table.model_copy(update={"decimals": {}})
        source = self._schema.feature_source
        self._attributes, self._event_names = source.attributes, event_names(self._schema)
        self._row_for_row = source.row_for_row and not self._event_names
        self._fields = schema = source.input_schema
        self._roles = list(
            dict.fromkeys([*prediction_roles(schema).values(), *where_columns(schema.columns)])
        )
        self._numbers = {f.name for f in schema.features if f.kind == "number"}
        self._names = {plain_name(f.key): f.name for f in schema.features} | {
            plain_name(name): name for name in (*self._roles, *(f.name for f in schema.features))
        }
        self._exact = {*self._roles, *(f.name for f in schema.features)}
        self.form = _form(_instance(schema, self._roles, self._row_for_row), self._event_names)
        self._records_form = _form(TypedDict("Record", {"b64": str}))  # type: ignore[operator]

    def example(self) -> dict[str, Any]:
        """Return a request for a typical customer who starts today."""
        columns, outcome = self._fields.columns, self._fields.columns.outcome
        statistics = self._predictor.manifest.statistics
        usual: dict[str, Any] = {k: next(iter(c), None) for k, c in statistics.categories.items()}
        usual |= {key: round(number.mean, 2) for key, number in statistics.numbers.items()}
        instance = {feature.name: usual.get(feature.key) for feature in self._fields.features}
        if self._row_for_row:
            known = [columns.id, *(outcome.columns[role] for role in outcome.TENURE_ROLES)]
            roles: dict[str, Any] = dict.fromkeys(filter(None, known), 1)
        else:
            roles = dict.fromkeys(self._roles, 1)
        roles |= {name: str(date.today()) for name in outcome.date_columns if name in roles}
        events: dict[str, list[Any]] = {name: [] for name in self._event_names}
        return {"instances": [roles | instance | roles], **({"events": events} if events else {})}

    def warm_up(self) -> None:
        """Answer the example, so that everything is loaded before a real request comes."""
        # `data.where` may leave the example out.
        with suppress(ChurncastError) if self._fields.columns.where else nullcontext():
            self.answer(self.example())

    def answer(self, body: Any) -> dict[str, Any]:
        """Answer one request. Each customer is scored as they would be alone.

        Args:
            body: The parsed JSON. Its instances are customers' fields, lines of a transaction log,
                or serialized `tf.train.Example`s as `{"b64": ...}`.

        Returns:
            The reply, with `predictions`, and with `as_of` and `notes` where they apply.

        Raises:
            ChurncastError: The request is malformed, or an instance cannot be scored.
        """
        instances = body.get("instances") if isinstance(body, dict) else None
        is_records = isinstance(instances, list) and bool(instances) and _is_record(instances[0])
        if isinstance(instances, list) and not is_records:
            options = body.get("parameters")
            fills = isinstance(options, dict) and options.get("absent_is_null")
            nulls = dict.fromkeys(f.name for f in self._fields.features if fills)
            body = body | {"instances": [self._renamed(one, nulls) for one in instances]}
        checked = _validated(self._records_form if is_records else self.form, body)
        parameters = checked.get("parameters") or Parameters()
        request = Request(**parameters.model_dump(exclude={"keep_bad_rows", "absent_is_null"}))
        predictor = self._predictor.with_manifest(request.applied_to(self._predictor.manifest))
        if is_records:
            observations = parse_records(_decoded(checked["instances"]), self._schema)
            scored = score(observations, self._schema, predictor)
            batch, _ = predictions(scored, predictor, request, self._schema.columns.id or ID)
            return {"predictions": batch.to_pylist()}
        as_of, schema = parameters.as_of or date.today(), self._schema
        if parameters.keep_bad_rows and (schema.joined == "histories" or not self._row_for_row):
            raise ChurncastError(
                "keep_bad_rows cannot apply to this model, which needs all of a customer's rows "
                "together: a lost row changes a risk."
            )
        if not self._row_for_row:
            # The period that holds today is not over, so periods go by their own last date.
            day = as_of if self._fields.columns.unit == "days" else parameters.as_of
            request = request.model_copy(update={"as_of": day, "decimal": "."})
            return self._from_lines(
                checked["instances"], checked.get("events", {}), predictor, request
            )
        dated = schema.as_of is not None
        schema = schema.with_outcome(as_of=as_of) if dated else schema
        reply = self._from_fields(
            checked["instances"], schema, predictor, request, parameters.keep_bad_rows
        )
        return reply | ({"as_of": as_of.isoformat()} if dated else {})

    def _from_fields(
        self,
        instances: list[dict[str, Any]],
        schema: Schema,
        predictor: Predictor,
        request: Request,
        keep_bad_rows: bool,
    ) -> dict[str, Any]:
        """Answer instances that each hold one customer's fields."""
        # An absent field means what an absent column does, so instances are grouped by fields.
        groups: dict[tuple[str, ...], list[int]] = {}
        if schema.joined == "histories":  # A customer's rows must stay together.
            blanks = {name: None for instance in instances for name in instance}
            instances = [blanks | instance for instance in instances]
        for index, instance in enumerate(instances):
            groups.setdefault(tuple(filter(instance.__contains__, self._roles)), []).append(index)
        results: list[Any] = [None] * len(instances)
        scoring_log = ScoringLog()
        assumed: dict[str, None] = {}
        for roles, indices in groups.items():
            group = [instances[index] for index in indices]
            names = [*roles, *(feature.name for feature in schema.read_features)]
            columns = {
                name: self._column(name, [fields[name] for fields in group]) for name in names
            }
            cells = pa.record_batch(columns or {"": pa.nulls(len(group))})
            rows = _Instances(cells, "instances", np.array(indices), marks=_marks(cells, schema))
            name = schema.columns.id
            observations, rejected = observe(rows, schema, typed_ids(rows, name, False), False)
            if not keep_bad_rows and rejected.mistakes.any():
                raise ChurncastError(rejected.count().explained()[0])
            id_name = name if name and name in roles else ID
            scored = score(observations, schema, predictor, rejected.reasons)
            batch, batch_log = predictions(scored, predictor, request, id_name)
            scoring_log += batch_log
            absent = schema.churn.assumptions(roles)
            assumed |= {f"An instance has no field {text}.": None for text in absent.values()}
            if "tenure" in absent:  # A batch job on Vertex AI keeps each row's note alone.
                notes = pc.coalesce(rejected.reasons, f"no field {absent['tenure']}")
                batch = batch.set_column(batch.schema.get_field_index("note"), "note", notes)
            for index, fields, result in zip(indices, group, batch.to_pylist(), strict=True):
                results[index] = result | ({id_name: fields[id_name]} if id_name in roles else {})
        notes = [*assumed, *scoring_log.notes(predictor.manifest)]
        return {"predictions": results} | ({"notes": notes} if notes else {})

    def _from_lines(
        self,
        lines: list[dict[str, Any]],
        events: dict[str, list[dict[str, Any]]],
        predictor: Predictor,
        request: Request,
    ) -> dict[str, Any]:
        """Answer instances that need each other or their events, as the lines of a log do.

        A customer's attributes are taken from their last line.
        """
        name = self._schema.columns.id
        assert name is not None

        def part(records: list[dict[str, Any]], names: list[str]) -> list[Part]:
            table = pa.table(
                {n: self._column(n, [record.get(n) for record in records]) for n in names}
            )
            return [MemoryPart("instances", table.schema, table)]

        ids = id_text(self._column(name, [line[name] for line in lines]))
        last = dict(zip(ids.to_pylist(), lines, strict=True))
        names = [name, *(feature.name for feature in self._attributes)]
        attributes = Lookup(part(list(last.values()), names), name) if self._attributes else None
        tables = {table: part(rows, self._event_names[table]) for table, rows in events.items()}
        source = Source(part(lines, [*self._fields.names, *self._roles]), attributes, tables)
        opened = self._schema.feature_source.open(Flow(), source, request)
        table, notes = predict_table(opened, predictor, request)
        found = zip(table.to_pylist(), id_text(table[0].combine_chunks()).to_pylist(), strict=True)
        results = [row | {name: last[text][name]} for row, text in found]
        dated = {"as_of": str(opened.schema.as_of)} if opened.schema.as_of else {}
        return {"predictions": results, **dated, "notes": notes}

    def _renamed(self, instance: Any, defaults: dict[str, None]) -> Any:
        """Rename an instance's fields to the model's names, matched as a file's columns are."""
        if not isinstance(instance, dict):
            return instance
        others = instance.keys() - self._exact
        renamed = {self._names.get(plain_name(key), key): instance[key] for key in sorted(others)}
        return defaults | renamed | instance

    def _column(self, name: str, values: list[Any]) -> pa.Array:
        """Build one column from JSON values: floats where it can, or else text to be parsed."""
        if name in self._numbers and not any(isinstance(value, str) for value in values):
            return pa.array(values, pa.float64())
        return pa.array(map(_text, values), pa.string(), size=len(values))


class _Instances(Rows):
    """Rows that error messages name by their index in the request, as `instances[3]`."""

    def place(self, index: int) -> str:
        return f"instances[{self.positions[index]}]"


def _marks(cells: pa.RecordBatch, schema: Schema) -> Mapping[str, np.ndarray]:
    """Apply `data.where` to some instances and join their spells, if the model calls for either."""
    if schema.joined != "histories" and not schema.columns.where:
        return {}
    parts: list[Part] = [MemoryPart("instances", cells.schema, pa.table(cells))]
    if set(where_columns(schema.columns)) <= set(cells.schema.names):
        parts = filtered(parts, schema.columns)
    if schema.joined == "histories" and can_join(schema, parts[0]):
        task = JoinTask(schema, len(cells), False, compared=[f.name for f in schema.read_features])
        parts = join_spells(Flow(), parts, task, None).parts
    return Rows.joined(list(parts[0].read(cells.schema.names[:1]))).marks


def _instance(schema: Schema, roles: Sequence[str], roles_are_optional: bool) -> Any:
    """Build the type of one instance: the features, and the id and outcome columns (`roles`)."""
    fields: dict[str, Any] = dict.fromkeys(
        roles, NotRequired[_Text] if roles_are_optional else _Text
    )
    for feature in schema.features:
        fields[feature.name] = _Number if feature.kind == "number" else _Text
    return TypedDict("Instance", fields)  # type: ignore[operator]


def _form(instance: Any, events: Mapping[str, list[str]] | None = None) -> TypeAdapter[Any]:
    """Build the validator of a whole request whose instances have the given type."""
    listed = Annotated[list[instance], Field(min_length=1, max_length=MAX_INSTANCES)]
    fields = {"instances": listed, "parameters": NotRequired[Parameters | None]}
    if events:
        tables = {
            table: list[TypedDict(table, dict.fromkeys(names, _Text))]  # type: ignore[misc, operator]
            for table, names in events.items()
        }
        fields["events"] = TypedDict("Events", tables)  # type: ignore[operator]
    return TypeAdapter(TypedDict("Request", fields))  # type: ignore[operator]


def _validated(form: TypeAdapter[Any], body: Any) -> Any:
    """Validate a request's body, and report the first error with the path to its field."""
    try:
        return form.validate_python(body)
    except ValidationError as error:
        first_error = error.errors()[0]
        # Past the field, a location names the members of a union.
        steps = first_error["loc"][: 3 if first_error["loc"][:1] == ("instances",) else 2]
        place = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps).lstrip(".")
        message = first_error["msg"].removeprefix("Value error, ")
        shown = (
            ""
            if first_error["type"] == "missing"
            else f" (it is {shortened(first_error['input'])})"
        )
        raise ChurncastError(f"{place or 'The request'}: {message}{shown}") from None


def _is_record(instance: Any) -> bool:
    return isinstance(instance, dict) and instance.keys() == {"b64"}


def _decoded(instances: list[dict[str, str]]) -> list[bytes]:
    records = []
    for index, instance in enumerate(instances):
        try:
            records.append(base64.b64decode(instance["b64"], validate=True))
        except binascii.Error, ValueError:
            raise ChurncastError(f"instances[{index}].b64 is not base64.") from None
    return records


def _text(value: Any) -> str | None:
    """Convert a JSON value to the text that a CSV file would hold for it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return value if value is None or isinstance(value, str) else str(value).lower()
