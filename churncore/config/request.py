"""The options of a prediction request."""

from datetime import date

from churncore.artifacts.manifest import Manifest
from churncore.config import DecimalMark, Section, Threshold, Times
from churncore.config.data import Columns
from churncore.errors import ChurncastError


class Request(Section):
    """The options of one prediction. An unset option comes from the model or from the input."""

    horizons: Times | None = None
    threshold: Threshold | None = None
    as_of: date | None = None
    as_of_is_from_training: bool = False
    """Whether `as_of` is left over from the model's own export, so that a later one is refused."""
    spread: bool = False
    """Add the lowest and highest `churn_<h>` among the members."""
    explain: bool = False
    """Add the three features that raise each customer's risk most."""
    events: dict[str, str] = {}
    """Where each of the model's tables of events is, by its name."""
    date_format: str | None = None
    decimal: DecimalMark | None = None

    def refuse_dates(self) -> None:
        """Raise `ChurncastError` if `as_of` is set. For TFRecord input, which holds no dates."""
        if self.as_of:
            raise ChurncastError("Records hold tenures, not dates, so --as-of cannot apply.")

    def formats_for(self, columns: Columns) -> Columns:
        """Return a model's columns with the formats that this request sets."""
        date_format = self.date_format or columns.date_format
        return columns.model_copy(update={"date_format": date_format, "decimal": self.decimal})

    def applied_to(self, manifest: Manifest) -> Manifest:
        """Return a copy of the manifest with this request's horizons and threshold, where set."""
        changes = self.model_dump(include={"horizons", "threshold"}, exclude_none=True)
        return manifest.model_copy(update=changes)
