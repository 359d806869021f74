"""Decides which columns are candidate features, and whether each is a number or a category."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from churncore.config import Columns
from churncore.errors import ChurncastError, shortened
from churncore.io.tables.join import Lookup
from churncore.io.tables.parts import Part, is_text, plain_name
from churncore.outcomes.schema import Kind
from churncore.parsing.cell_shapes import Shape, Shapes
from churncore.parsing.numbers import is_numeric
from churncore.parsing.profile import TableProfile
from churncore.parsing.text import as_text
from preprocessor.features.numeric_codes import is_named_as_a_code
from preprocessor.features.routine import Routine
from preprocessor.profiling.sample import Sample

_NEARLY_ALL = 0.9
_FEW_VALUES = 32
_WITH_A_UNIT = r"^-?[\d.,]+( [^\d]{1,12}|[a-zµ°]{1,3})$"


@dataclass(frozen=True)
class Unusable:
    """The reason that a column cannot be a feature."""

    reason: str


_A_DATE = Unusable("it holds dates; derive a number, such as the age at signup")


def candidate_names(columns: Columns, part: Part) -> tuple[list[str], dict[str, str]]:
    """Choose the candidate features from the config and the table's header.

    Returns:
        The candidates' names in the model's order, and the reason for each other column by name.

    Raises:
        ChurncastError: If the config names a column that the table lacks, or `data.features` lists
            an id, outcome or excluded column.
    """
    reserved = {part.require(name): role for role, name in columns.roles.items()}
    reserved = {
        n: role for n, role in reserved.items() if role not in columns.outcome.FEATURE_ROLES
    }
    left_out: dict[str, str] = {
        name: Routine(f"it is the {role} column") for name, role in reserved.items()
    }
    left_out |= {part.require(name): Routine("it is in data.exclude") for name in columns.exclude}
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
        left_out = dict.fromkeys(others, Routine("it is not in data.features")) | left_out
    return in_model_order(names), left_out


def in_model_order(names: Iterable[str]) -> list[str]:
    """Sort column names, so that the order of a file's columns does not change the model."""
    return sorted(names, key=lambda name: (plain_name(name), name))


def typed_kind(kind: pa.DataType) -> Kind | Unusable:
    """Return the kind of feature for a column of a non-text Arrow type, or why it is unusable."""
    if is_numeric(kind) or pa.types.is_duration(kind):
        return "number"
    if pa.types.is_boolean(kind):
        return "category"
    return _A_DATE if pa.types.is_temporal(kind) else Unusable(f"it has the type {kind}")


def text_kind(shapes: Shapes, distinct: pa.Array) -> Kind | Unusable:
    """Infer the kind of feature for a text column, or why it is unusable.

    Args:
        shapes: How many of the column's cells look like numbers, dates, codes and so on.
        distinct: The column's distinct values in a sample.
    """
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
    profile: TableProfile,
    sample: Sample,
    candidates: list[str],
    part: Part,
    categorical: Sequence[str],
    listed: bool,
) -> tuple[dict[str, Kind], dict[str, str]]:
    """Decide whether each candidate column is a number, a category or unusable.

    Args:
        profile: The profile of the whole table.
        sample: A sample of the training split.
        candidates: The names of the columns to consider.
        part: The table's first part, for its column types and its name.
        categorical: The columns that the user declared as categorical.
        listed: Whether the user chose the candidates, which makes an unusable one an error.

    Returns:
        The kind of each usable column, and the reason for each unusable one, both by name.

    Raises:
        ChurncastError: If the table or its training split is empty, or a listed column is unusable.
    """
    if not profile.rows:
        raise ChurncastError(f"{part.file} has a header but no rows.")
    codes = {part.require(name) for name in categorical}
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
        elif typed := [column.type for column in cells if not is_text(column.type)]:
            kind = typed_kind(typed[0])
        else:
            text = pa.chunked_array(map(as_text, cells))
            kind = text_kind(profile.shapes[name], pc.unique(text))
        if kind == "number" and is_named_as_a_code(name):
            kinds[name] = "category"
        elif not isinstance(kind, Unusable):
            kinds[name] = kind
        elif not listed:
            unusable[name] = kind.reason
        else:
            raise ChurncastError(f"{part.file}: {name!r} cannot be a feature: {kind.reason}.")
    return kinds, unusable


def split_log_and_attribute_columns(
    columns: Columns, log: Part, attributes: Lookup | None
) -> tuple[Columns, Columns]:
    """Split the config's column lists between a transaction log and its customer attributes.

    Returns:
        Two copies of `columns`. In the first, `features`, `exclude` and `categorical` name only the
        log's columns. In the second, they name only attributes.
    """

    def is_attribute(name: str) -> bool:
        return bool(attributes and attributes.parts[0].find(name) and not log.find(name))

    def only(wanted: bool) -> Columns:
        lists = columns.model_dump(
            include={"features", "exclude", "categorical"}, exclude_none=True
        )
        kept = {}
        for key, names in lists.items():
            kept[key] = [name for name in names if is_attribute(name) == wanted]
        return columns.model_copy(update=kept)

    return only(False), only(True)
