"""Templates, and how they write numbers. All text is escaped."""

import math
from typing import Any

import jinja2

import churncast
from churncast.decisions.bootstrap import Estimate


def figure(value: float | None, form: str = ".3f") -> str:
    """A number in a format such as `.1%`, or a dash where there is none."""
    if value is None or not math.isfinite(value):
        return "–"
    if form == "short":
        form = ",.0f" if abs(value) >= 100 else ".3g"
    if form == "money":
        form = (
            ",.0f"
            if abs(value) >= 100 or value == round(value)
            else ",.2f"
            if abs(value) >= 0.1
            else ".2g"
        )
    return format(value, form if "d" in form else f"z{form}".replace("z+", "+z"))


def interval(estimate: Estimate | None, form: str = ".3f") -> str:
    """A value with its interval."""
    if estimate is None or not math.isfinite(estimate.value):
        return "–"
    return (
        f"{figure(estimate.value, form)} ({figure(estimate.low, form)} to "
        f"{figure(estimate.high, form)})"
    )


def rendered(template: str, **values: Any) -> str:
    """A page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("churncast.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["n"] = figure
    return environment.get_template(template).render(version=churncast.__version__, **values)
