"""An online request: its form for one model, and its predictions."""

import base64
import binascii
from collections.abc import Sequence
from datetime import date
from typing import Annotated, Any, NotRequired

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from churncore.config import Section, Threshold, Times
from churncore.errors import ChurncastError, shortened
from churncore.flows import Flow
from churncore.observations import observe, typed_ids
from churncore.request import Request
from churncore.schema import ID, Feature, Schema
from churncore.tables.joined import Lookup
from churncore.tables.parts import MemoryPart, Part, Rows, plain_name
from churncore.transactions.snapshots import feature_names
from churncore.values.ids import id_text
from serving.in_memory import predict_table
from serving.inputs import Source, absent_outcomes, prediction_roles, read_input
from serving.network import Network
from serving.predictions import Account, predict_observations
from serving.record_files import parse_records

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
    threshold: Threshold | None = None
    spread: bool = False
    explain: bool = False
    keep_bad_rows: bool = False
    """Give an instance that cannot be scored a `note`, as a batch job does, and no 422."""


class Service:
    """Answers requests in Vertex AI's format: `{"instances": [...], "parameters": {...}}`."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._schema = schema = network.manifest.table.model_copy(update={"decimals": {}})
        self._attributes = _attributes(schema)
        if schema.log:
            schema = schema.log.model_copy(
                update={"features": schema.log.features + self._attributes}
            )
        self._fields = schema
        self._roles = list(prediction_roles(schema).values())
        self._numbers = {f.name for f in schema.features if f.kind == "number"}
        self._names = {plain_name(f.key): f.name for f in schema.features} | {
            plain_name(name): name for name in (*self._roles, *(f.name for f in schema.features))
        }
        self._exact = {*self._roles, *(f.name for f in schema.features)}
        self.form = _form(_instance(schema, self._roles))
        self._records_form = _form(TypedDict("Record", {"b64": str}))  # type: ignore[operator]

    def warm_up(self) -> None:
        """Answer a request, so that all is loaded and compiled before a user's."""
        instance: dict[str, Any] = {feature.name: None for feature in self._fields.features}
        if log := self._fields.transactions:
            instance |= dict.fromkeys(self._roles, 1) | {log.time: date.today().isoformat()}
        self.answer({"instances": [instance]})

    def answer(self, body: Any) -> dict[str, Any]:
        """The reply to a request's JSON. Each instance is scored as it would be alone."""
        first = body.get("instances") if isinstance(body, dict) else None
        is_records = isinstance(first, list) and bool(first) and _is_record(first[0])
        if isinstance(first, list) and not is_records:
            body = body | {"instances": [self._renamed(instance) for instance in first]}
        checked = _validated(self._records_form if is_records else self.form, body)
        parameters = checked.get("parameters") or Parameters()
        request = Request(**parameters.model_dump(exclude={"keep_bad_rows"}))
        network = Network(self._network.scorer, request.applied_to(self._network.manifest))
        if is_records:
            observations = parse_records(_decoded(checked["instances"]), self._schema)
            batch = predict_observations(
                observations, network, request, self._schema.columns.id or ID
            )[0]
            return {"predictions": batch.to_pylist()}
        as_of, schema = parameters.as_of or date.today(), self._schema
        if schema.log:
            request = request.model_copy(update={"as_of": as_of, "decimal": "."})
            return self._from_lines(
                checked["instances"], network, request, parameters.keep_bad_rows
            )
        dated = schema.columns.subscriptions is not None
        schema = schema.with_outcome(as_of=as_of) if dated else schema
        reply = self._from_fields(
            checked["instances"], schema, network, request, parameters.keep_bad_rows
        )
        return reply | ({"as_of": as_of.isoformat()} if dated else {})

    def _from_fields(
        self,
        instances: list[dict[str, Any]],
        schema: Schema,
        network: Network,
        request: Request,
        keep_bad_rows: bool,
    ) -> dict[str, Any]:
        # An absent field means what an absent column does, so each set of fields is a table apart.
        groups: dict[tuple[str, ...], list[int]] = {}
        for index, instance in enumerate(instances):
            groups.setdefault(tuple(filter(instance.__contains__, self._roles)), []).append(index)
        results: list[Any] = [None] * len(instances)
        account = Account()
        assumed: dict[str, None] = {}
        for roles, indices in groups.items():
            some = [instances[index] for index in indices]
            names = [*roles, *(feature.name for feature in schema.features)]
            columns = {name: self._column(name, [one[name] for one in some]) for name in names}
            cells = pa.record_batch(columns or {"": pa.nulls(len(some))})
            rows, name = _Instances(cells, "instances", np.array(indices)), schema.columns.id
            observations, faults = observe(rows, schema, typed_ids(rows, name, False), False)
            if not keep_bad_rows and not faults.usable.all():
                raise ChurncastError(faults.count().explained()[0])
            id_name = name if name and name in roles else ID
            batch, more = predict_observations(
                observations, network, request, id_name, faults.reasons, schema.as_of
            )
            account += more
            absent = absent_outcomes(schema, roles)
            assumed |= {f"An instance has no field {text}.": None for text in absent.values()}
            if "tenure" in absent:  # A batch job on Vertex AI keeps each row's note alone.
                notes = pc.coalesce(faults.reasons, f"no field {absent['tenure']}")
                batch = batch.set_column(batch.schema.get_field_index("note"), "note", notes)
            for index, one, result in zip(indices, some, batch.to_pylist(), strict=True):
                results[index] = result | ({id_name: one[id_name]} if id_name in roles else {})
        notes = [*assumed, *account.notes(network.manifest)]
        return {"predictions": results} | ({"notes": notes} if notes else {})

    def _from_lines(
        self, lines: list[dict[str, Any]], network: Network, request: Request, in_batch_job: bool
    ) -> dict[str, Any]:
        """A prediction for each active customer. Their attributes are those on their last line."""
        if in_batch_job:
            raise ChurncastError("keep_bad_rows cannot apply to a log: a lost line changes a risk.")
        name = self._schema.columns.id
        assert name is not None

        def part(some: list[dict[str, Any]], names: list[str]) -> list[Part]:
            table = pa.table({n: self._column(n, [one[n] for one in some]) for n in names})
            return [MemoryPart("instances", table.schema, table)]

        ids = id_text(self._column(name, [line[name] for line in lines]))
        last = dict(zip(ids.to_pylist(), lines, strict=True))
        names = [name, *(feature.name for feature in self._attributes)]
        attributes = Lookup(part(list(last.values()), names), name) if self._attributes else None
        source = Source(part(lines, self._fields.names), attributes)
        table, notes = predict_table(
            read_input(Flow(), source, self._schema, request), network, request
        )
        results = [row | {name: last[row[name]][name]} for row in table.to_pylist()]
        return {"predictions": results, "as_of": str(request.as_of), "notes": notes}

    def _renamed(self, instance: Any) -> Any:
        """An instance's fields under the model's names, matched as a file's columns are."""
        if not isinstance(instance, dict):
            return instance
        others = instance.keys() - self._exact
        return {
            self._names.get(plain_name(key), key): instance[key] for key in sorted(others)
        } | instance

    def _column(self, name: str, values: list[Any]) -> pa.Array:
        if name in self._numbers and not any(isinstance(value, str) for value in values):
            return pa.array(values, pa.float64())
        return pa.array(map(_text, values), pa.string(), size=len(values))


class _Instances(Rows):
    def place(self, index: int) -> str:
        return f"instances[{self.positions[index]}]"


def _attributes(schema: Schema) -> list[Feature]:
    """The features of a log's model that are not derived from the log."""
    derived = feature_names(schema.log) if schema.log else [f.name for f in schema.features]
    return [feature for feature in schema.features if feature.name not in derived]


def _instance(schema: Schema, roles: Sequence[str]) -> Any:
    fields: dict[str, Any] = dict.fromkeys(
        roles, _Text if schema.transactions else NotRequired[_Text]
    )
    for feature in schema.features:
        fields[feature.name] = _Number if feature.kind == "number" else _Text
    return TypedDict("Instance", fields)  # type: ignore[operator]


def _form(instance: Any) -> TypeAdapter[Any]:
    listed = Annotated[list[instance], Field(min_length=1, max_length=MAX_INSTANCES)]
    fields = {"instances": listed, "parameters": NotRequired[Parameters | None]}
    return TypeAdapter(TypedDict("Request", fields))  # type: ignore[operator]


def _validated(form: TypeAdapter[Any], body: Any) -> Any:
    try:
        return form.validate_python(body)
    except ValidationError as error:
        fault = error.errors()[0]
        # Past the field, a location names the members of a union.
        steps = fault["loc"][: 3 if fault["loc"][:1] == ("instances",) else 2]
        place = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps).lstrip(".")
        message = fault["msg"].removeprefix("Value error, ")
        shown = "" if fault["type"] == "missing" else f" (it is {shortened(fault['input'])})"
        raise ChurncastError(f"{place or 'The request'}: {message}{shown}") from None


def _is_record(instance: Any) -> bool:
    return isinstance(instance, dict) and instance.keys() == {"b64"}


def _decoded(instances: list[dict[str, str]]) -> list[bytes]:
    records = []
    for index, instance in enumerate(instances):
        try:
            records.append(base64.b64decode(instance["b64"], validate=True))
        except (binascii.Error, ValueError):
            raise ChurncastError(f"instances[{index}].b64 is not base64.") from None
    return records


def _text(value: Any) -> str | None:
    """A JSON value as a file would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return value if value is None or isinstance(value, str) else str(value).lower()
