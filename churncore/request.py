"""What is asked of a model."""

from datetime import date

from churncore.config import DecimalMark, Section, Threshold, Times
from churncore.errors import ChurncastError
from churncore.manifest import Manifest


class Request(Section):
    """The settings of a prediction. What is left unset is the model's, or is found in the input."""

    horizons: Times | None = None
    threshold: Threshold | None = None
    as_of: date | None = None
    spread: bool = False
    """Add the lowest and highest `churn_<h>` among the members."""
    explain: bool = False
    """Add the three features that raise each customer's risk most."""
    date_format: str | None = None
    decimal: DecimalMark | None = None

    def refuse_dates(self) -> None:
        """Refuse an as-of date for an input of records."""
        if self.as_of:
            raise ChurncastError("Records hold tenures, not dates, so --as-of cannot apply.")

    def applied_to(self, manifest: Manifest) -> Manifest:
        """The manifest with this request's horizons and threshold."""
        changes = self.model_dump(include={"horizons", "threshold"}, exclude_none=True)
        return manifest.model_copy(update=changes)


class WithOutlook(Request):
    """A batch job's request that also sums up the active customers."""

    outlook: str
    """The file for those sums."""
