"""Which columns are read, and which kind of feature each could be."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from churncore.config import Columns
from churncore.errors import ChurncastError, shortened
from churncore.schema import Kind
from churncore.survey import Survey
from churncore.tables.joined import Lookup
from churncore.tables.parts import Part, is_text, plain_name
from churncore.values.numbers import is_numeric
from churncore.values.shapes import Shape, Shapes
from churncore.values.text import as_text
from preprocessor.codes import is_named_as_a_code
from preprocessor.sample import Sample

_NEARLY_ALL = 0.9
_FEW_VALUES = 32
_WITH_A_UNIT = r"^-?[\d.,]+( [^\d]{1,12}|[a-zµ°]{1,3})$"


@dataclass(frozen=True)
class Unusable:
    """Why a column cannot be a feature."""

    reason: str


_A_DATE = Unusable("it holds dates; derive a number, such as the age at signup")


def candidate_names(columns: Columns, part: Part) -> tuple[list[str], dict[str, str]]:
    """The columns that may become features, and the reason for each column that may not.

    They are sorted, so that the order of a file's columns does not change the model.
    """
    roles = ({"id": columns.id} if columns.id else {}) | columns.outcome.columns
    reserved = {part.require(name): role for role, name in roles.items()}
    left_out = {name: f"it is the {role} column" for name, role in reserved.items()}
    left_out |= {part.require(name): "it is in data.exclude" for name in columns.exclude}
    for name in columns.categorical:
        part.require(name)
    if columns.features is None:
        nested = (name for name in part.schema.names if part.is_nested(name))
        left_out = dict.fromkeys(nested, "it is nested or repeated") | left_out
        names = [name for name in part.schema.names if name not in left_out]
    else:
        names = list(dict.fromkeys(map(part.require, columns.features)))
        if refused := [name for name in names if name in left_out]:
            raise ChurncastError(
                f"{part.file}: {refused[0]!r} cannot be a feature, since {left_out[refused[0]]}. "
                "Take it out of data.features."
            )
        others = (name for name in part.schema.names if name not in names)
        left_out = dict.fromkeys(others, "it is not in data.features") | left_out
    return sorted(names, key=lambda name: (plain_name(name), name)), left_out


def typed_kind(kind: pa.DataType) -> Kind | Unusable:
    """The kind of feature that a column with a type of its own makes."""
    if is_numeric(kind) or pa.types.is_duration(kind):
        return "number"
    if pa.types.is_boolean(kind):
        return "category"
    return _A_DATE if pa.types.is_temporal(kind) else Unusable(f"it has the type {kind}")


def text_kind(shapes: Shapes, distinct: pa.Array) -> Kind | Unusable:
    """The kind of feature that a text column makes, given the distinct values in a sample."""
    if not shapes.filled:
        return Unusable("it is empty")
    if shapes.counts[Shape.DATE] >= _NEARLY_ALL * shapes.filled:
        return _A_DATE
    fractions = shapes.numbers - shapes.counts[Shape.WHOLE] - shapes.counts[Shape.CODE]
    if shapes.counts[Shape.CODE] and not fractions:
        return "category"
    # Values such as 1, 2, 3 and "4+" are categories. Among many numbers, a word is a mistake.
    enough = _NEARLY_ALL if len(distinct) <= _FEW_VALUES and not fractions else 0.5
    if shapes.numbers >= enough * shapes.filled:
        return "number"
    measured = distinct.filter(pc.match_substring_regex(distinct, _WITH_A_UNIT))
    if len(measured) > max(_FEW_VALUES, _NEARLY_ALL * len(distinct)):
        example = shortened(measured[0].as_py())
        return Unusable(f"it has units, as in {example}; remove them, or list it in categorical")
    return "category"


def feature_kinds(
    survey: Survey, sample: Sample, candidates: list[str], columns: Columns, part: Part
) -> tuple[dict[str, Kind], dict[str, str]]:
    """The kind of each candidate that can be a feature, and the reason for each that cannot."""
    if not survey.rows:
        raise ChurncastError(f"{part.file} has a header but no rows.")
    codes = {part.require(name) for name in columns.categorical}
    if not sample.pieces:
        raise ChurncastError(
            f"{part.file}: the training split is empty. Add rows, or lower `split`."
        )
    kinds: dict[str, Kind] = {}
    unusable = {}
    for name in candidates:
        cells = [rows.cells[name] for rows, _ in sample.pieces]
        kind: Kind | Unusable
        if name in codes or pa.types.is_dictionary(part.schema.field(name).type):
            kind = "category"
        elif typed := [some.type for some in cells if not is_text(some.type)]:
            kind = typed_kind(typed[0])
        else:
            text = pa.chunked_array(map(as_text, cells))
            kind = text_kind(survey.shapes[name], pc.unique(text))
        if kind == "number" and is_named_as_a_code(name):
            kinds[name] = "category"
        elif not isinstance(kind, Unusable):
            kinds[name] = kind
        elif columns.features is None:
            unusable[name] = kind.reason
        else:
            raise ChurncastError(f"{part.file}: {name!r} cannot be a feature: {kind.reason}.")
    return kinds, unusable


def shared_out(columns: Columns, log: Part, attributes: Lookup | None) -> tuple[Columns, Columns]:
    """A log's columns twice: with the log's own in the lists of features, and with attributes."""

    def is_attribute(name: str) -> bool:
        return bool(attributes and attributes.parts[0].find(name) and not log.find(name))

    def only(wanted: bool) -> Columns:
        lists = columns.model_dump(
            include={"features", "exclude", "categorical"}, exclude_none=True
        )
        kept = {
            key: [n for n in names if is_attribute(n) == wanted] for key, names in lists.items()
        }
        return columns.model_copy(update=kept)

    return only(False), only(True)
