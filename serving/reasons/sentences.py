"""The words for one customer's tenure, renewal and events. NaN stands for an unknown value."""

from dataclasses import dataclass
from math import isclose, isnan

_SAME, _RARE = 0.05, 0.5


@dataclass(frozen=True)
class Sentences:
    """Writes sentences in which times have one unit, such as `days`."""

    unit: str

    def tenure(self, time: float) -> str:
        """Say how long they have been a customer."""
        return f"a customer for {self._span(time)}"

    def since_a_change(self, time: float) -> str:
        """Say how long their current row has been in force."""
        return f"on the current terms for {self._span(time)}"

    def renewal(self, wait: float) -> str:
        """Say when their next renewal falls."""
        return f"renews in {self._span(wait)}"

    def activity(
        self, name: str, window: float, longest: float, recent: float, overall: float, idle: float
    ) -> str:
        """Compare the number of events in the last `window` with their rate over `longest`."""
        usual = overall * window / longest
        if isnan(idle) and not recent > 0 and not usual > 0:
            return f"{name}: none so far"
        if isnan(recent):
            return f"{name}: the last was {self._span(idle)} ago" if idle >= 0 else f"{name}: some"
        if isclose(recent, usual, rel_tol=_SAME) and recent > 0:
            # This holds for every customer who is newer than the window, whose count is a rate.
            return f"{name}: {_number(recent)} for every {self._span(window)}"
        span = f"for {self._span(idle)}" if idle >= window else f"in the last {self._span(window)}"
        return f"{name}: {_number(recent) if recent else 'none'} {span}" + (
            f"{_against(recent, usual)} in {self._span(window)}"
            if usual >= _RARE or recent > usual > 0
            else ""
        )

    def level(self, name: str, latest: float, mean: float) -> str:
        """Compare a number's latest value with its mean."""
        if isnan(latest):
            return f"{name} has no value" if isnan(mean) else f"{name} averages {_number(mean)}"
        is_usual = isnan(mean) or isclose(latest, mean, rel_tol=_SAME)
        return f"{name} was last {_number(latest)}{'' if is_usual else _against(latest, mean)}"

    def total(self, name: str, window: float, total: float) -> str:
        """Give a number's recent sum."""
        if isnan(total):
            return f"{name} has no value"
        return f"{name} adds up to {_number(total)} in the last {self._span(window)}"

    def waiting(self, table: str, column: str, wait: float, awaited: float, delay: float) -> str:
        """Describe a second date, such as that on which an invoice is paid."""
        if wait >= 0:
            return f"{table}: the latest has had no {column} for {self._span(wait)}"
        if awaited > 0:
            return f"{table}: {_number(awaited)} with no {column}"
        if isnan(delay):
            return f"{table}: no recent {column}"
        return f"{table}: {column} comes after {self._span(delay)} on average"

    def _span(self, time: float) -> str:
        number = _number(time)
        return f"{number} {self.unit.replace('s', '', 1) if number == '1' else self.unit}"


def _against(value: float, usual: float) -> str:
    return f", {'down' if value < usual else 'up'} from an average of {_number(usual)}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"
