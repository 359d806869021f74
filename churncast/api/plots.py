"""Plotting survival curves with Matplotlib, for `Model.plot`."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib import pyplot

from churncast.report.charts import literal, styled
from churncore.errors import ChurncastError
from churncore.parsing.text import as_text
from churncore.survival.curves import Curves

_MOST_CURVES = 10
_POINTS = 100


def draw_curves(curves: Curves, groups: pa.Array, title: str, unit: str, axes: Any = None) -> Any:
    """Draw the mean survival curve of each group of customers.

    Args:
        curves: One survival curve per customer.
        groups: Each customer's group, shape (customers,).
        title: The legend's title, usually the name of the grouping column.
        unit: The unit of time for the x axis, or "" if it is unknown.
        axes: The Matplotlib axes to draw on. Default: those of a new figure.

    Returns:
        The axes.

    Raises:
        ChurncastError: There are more than ten groups.
    """
    names, group_of = np.unique(as_text(groups).to_numpy(zero_copy_only=False), return_inverse=True)
    if len(names) > _MOST_CURVES:
        raise ChurncastError(
            f"{title!r} has {len(names):,} values, and a plot can show {_MOST_CURVES} curves. "
            "Give fewer rows, or a column with fewer values as `by`."
        )
    # The knots are among the times, so that a renewal shows as the step that it is.
    knots = curves.knots[:-1]
    times = np.union1d(knots, np.linspace(0, knots[-1], _POINTS))
    axes = axes or pyplot.subplots(figsize=(7, 4.2), layout="constrained")[1]
    lines = []
    for index in range(len(names)):
        group = curves.where(group_of == index)
        lines += axes.plot(times, [np.nanmean(group.survival(time)) for time in times], linewidth=2)
    labels = [literal(name or "(missing)") for name in names]
    axes.legend(lines, labels, title=literal(title), frameon=False)
    axes.set(xlim=(0, times[-1]), ylim=(0, 1.02))
    return styled(axes, f"{unit.capitalize() or 'Time'} since the start", "Still a customer", "y")
