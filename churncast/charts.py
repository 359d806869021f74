"""The look that all charts share, and their bytes. No window is ever opened."""

import base64
import io
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.figure import Figure

Axes = Any
BLUE, ORANGE, GREEN, GREY = "#1f5fa8", "#d9730d", "#1b8a6b", "#6b7280"


def new_axes(x: str, y: str, size: tuple[float, float] = (4.4, 3.2), percent: str = "") -> Axes:
    """Labelled axes on a figure of their own. `percent` names those that show shares."""
    axes = Figure(size, layout="constrained").subplots()
    axes.set_prop_cycle(color=[BLUE, ORANGE, GREEN, GREY])
    return styled(axes, x, y, percent)


def styled(axes: Axes, x: str, y: str, percent: str) -> Axes:
    """The axes with their labels, a faint grid and no frame."""
    axes.set(xlabel=literal(x), ylabel=literal(y))
    for name in percent:
        getattr(axes, f"{name}axis").set_major_formatter(ticker.PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    return axes


def legend(axes: Axes) -> None:
    """Name the lines above the chart, where the names can hide nothing."""
    axes.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)


def literal(text: str) -> str:
    """Matplotlib would set what stands between two dollar signs as a formula."""
    return text.replace("$", r"\$")


def as_png(axes: Axes) -> bytes:
    """The chart as a file."""
    content = io.BytesIO()
    axes.figure.savefig(content, format="png", dpi=150)
    return content.getvalue()


def as_address(axes: Axes) -> str:
    """The chart as an address that holds its own SVG, for a page that needs no other file."""
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "churncast"}):
        axes.figure.savefig(
            content, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
