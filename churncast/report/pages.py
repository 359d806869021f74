"""Rendering the HTML templates, and formatting numbers for them. All text is escaped."""

import math
from typing import Any

import jinja2

import churncast
from churncast.decisions.bootstrap import Estimate


def figure(value: float | None, form: str = ".3f") -> str:
    """Format a number, or give a dash if it is None, NaN or infinite.

    Args:
        value: The number.
        form: A format specification such as `.1%`; or "short" or "money", which choose the number
            of decimals by the value's size.
    """
    if value is None or not math.isfinite(value):
        return "–"
    if form == "short":
        form = ",.0f" if abs(value) >= 100 else ".3g"
    elif form == "money":
        if abs(value) >= 100 or value == round(value):
            form = ",.0f"
        else:
            form = ",.2f" if abs(value) >= 0.1 else ".2g"
    # The `z` option prints a value that rounds to zero as 0, not -0. Integer formats lack it.
    return format(value, form if "d" in form else f"z{form}".replace("z+", "+z"))


def interval(estimate: Estimate | None, form: str = ".3f") -> str:
    """Format an estimate as "value (low to high)", or give a dash. `form` is as in `figure`."""
    if estimate is None or not math.isfinite(estimate.value):
        return "–"
    return (
        f"{figure(estimate.value, form)} ({figure(estimate.low, form)} to "
        f"{figure(estimate.high, form)})"
    )


def rendered(template: str, **values: Any) -> str:
    """Render the named file of `report/templates` as HTML, with `values` as its variables."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("churncast.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["n"] = figure
    return environment.get_template(template).render(version=churncast.__version__, **values)
