"""The shared style of the Matplotlib charts, and their export. No window is ever opened."""

import base64
import io
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.figure import Figure

Axes = Any
BLUE, ORANGE, GREEN, GREY = "#1f5fa8", "#d9730d", "#1b8a6b", "#6b7280"


def new_axes(x: str, y: str, size: tuple[float, float] = (4.4, 3.2), percent: str = "") -> Axes:
    """Create styled axes on a figure of their own.

    Args:
        x: The label of the x axis.
        y: The label of the y axis.
        size: The figure's width and height in inches.
        percent: The axes that show shares as percentages: "x", "y", "xy" or "".
    """
    axes = Figure(size, layout="constrained").subplots()
    axes.set_prop_cycle(color=[BLUE, ORANGE, GREEN, GREY])
    return styled(axes, x, y, percent)


def styled(axes: Axes, x: str, y: str, percent: str) -> Axes:
    """Label axes and give them a faint grid and an open frame. Arguments are as in `new_axes`."""
    axes.set(xlabel=literal(x), ylabel=literal(y))
    for name in percent:
        getattr(axes, f"{name}axis").set_major_formatter(ticker.PercentFormatter(1))
        axes.locator_params(name, nbins=6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    return axes


def legend(axes: Axes, **options: Any) -> None:
    """Put the legend above the chart, where it hides no data."""
    axes.legend(
        frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, **options
    )


def literal(text: str) -> str:
    """Escape dollar signs, since Matplotlib sets the text between two of them as a formula."""
    return text.replace("$", r"\$")


def as_png(axes: Axes) -> bytes:
    """The bytes of the chart as a PNG file."""
    content = io.BytesIO()
    axes.figure.savefig(content, format="png", dpi=150)
    return content.getvalue()


def as_address(axes: Axes) -> str:
    """The chart as an SVG `data:` URL, so that a page can embed it with no other file."""
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "churncast"}):
        axes.figure.savefig(
            content, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
