"""The churn report, `report.html`, and its charts."""

import numpy as np

from churncast.report import charts
from churncast.report.forecast import forecast_charts
from churncast.report.pages import rendered
from churncast.report.results import Results
from churncast.report.sentences import sentences
from churncore.arrays import Floats
from churncore.calendar_time.level import BAND_STARTS
from churncore.parsing.units import days_in

__all__ = ["Results", "page"]

_FEWEST_EXPECTED = 3  # The ratio of a period that expects fewer leavers is mostly noise.


def page(results: Results) -> str:
    """Render the churn report as HTML. A chart whose results are missing is left out."""
    drawn = {
        "curves": _curves(results),
        "roc": _roc(results),
        "reliability": _reliability(results),
        "level": _level(results),
        "months": _months(results),
        "training": _training(results),
    }
    if results.forecast and results.forecast.monthly:
        drawn |= forecast_charts(results.forecast.monthly)
    pictures = {name: charts.as_address(axes) for name, axes in drawn.items() if axes}
    return rendered("churn.html", r=results, sentences=sentences(results), pictures=pictures)


def _curves(results: Results) -> charts.Axes:
    if not results.metrics:
        return None
    times, model, observed = zip(*results.metrics.mean_curve, strict=True)
    since, still = results.wording.origin, results.wording.survival
    axes = charts.new_axes(
        f"{results.unit.capitalize() or 'Time'} since {since}", still, percent="y"
    )
    axes.plot(times, model, label="Model", linewidth=2)
    axes.step(times, observed, label="Kaplan-Meier", where="post")
    axes.set_ylim(0, 1.02)
    charts.legend(axes)
    return axes


def _roc(results: Results) -> charts.Axes:
    if not results.ranking:
        return None
    axes = charts.new_axes("Stayers contacted", "Leavers contacted", percent="xy")
    for name, points in results.ranking.curves.items():
        axes.plot(*zip(*points, strict=True), label=name.capitalize())
    axes.plot([0, 1], [0, 1], ":", label="Chance")
    charts.legend(axes)
    return axes


def _reliability(results: Results) -> charts.Axes:
    if not results.calibration:
        return None
    bands = results.calibration.model.bands
    predicted, observed = [band.predicted for band in bands], [band.observed for band in bands]
    axes = charts.new_axes("Predicted churn", "Observed churn", percent="xy")
    axes.plot(predicted, [rate.value for rate in observed], "o", label="A tenth of the cases")
    axes.vlines(
        predicted, [rate.low for rate in observed], [rate.high for rate in observed], charts.BLUE
    )
    axes.plot(*[[0, max(predicted)]] * 2, ":", color=charts.GREY, label="Perfect")
    charts.legend(axes)
    return axes


def _level(results: Results) -> charts.Axes:
    if not (calendar := results.manifest.calendar):
        return None
    observed, expected = np.array(calendar.observed), np.array(calendar.expected)
    middles = np.arange(-len(observed), 0) + 0.5
    unit_days = days_in(results.unit)

    def times(periods: Floats) -> np.ndarray:
        """Place times, in periods from the as-of date, on the x axis."""
        if not (calendar.as_of and unit_days):
            return periods * calendar.period
        days = np.round(periods * calendar.period * unit_days).astype("timedelta64[D]")
        return np.asarray(np.datetime64(calendar.as_of) + days)

    label = "" if calendar.as_of else f"{results.unit.capitalize() or 'Time'} from the data's end"
    axes = charts.new_axes(label, "Level of churn (1 is its average)")
    shown = expected >= _FEWEST_EXPECTED
    ratios = observed[shown] / expected[shown]
    axes.plot(times(middles[shown]), ratios, ".", color=charts.GREY, label="Each period")
    axes.plot(times(middles), calendar.levels, linewidth=2, label="Smoothed")
    forecast = calendar.known_at(0) if calendar.has_moved else None
    ahead = [forecast.at(start * calendar.period) if forecast else 1.0 for start in BAND_STARTS]
    edges = times(np.array([*BAND_STARTS, BAND_STARTS[-1] + 3], float))
    axes.step(edges, [*ahead, ahead[-1]], "--", where="post", label="Assumed ahead")
    if calendar.as_of:
        axes.figure.autofmt_xdate()
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    charts.legend(axes)
    return axes


def _months(results: Results) -> charts.Axes:
    if not results.outlook:
        return None
    leavers = results.outlook.leavers_by_month
    axes = charts.new_axes(f"{results.month_name}s from now", "Expected leavers")
    axes.bar(range(1, len(leavers) + 1), leavers)
    axes.set_xticks(range(1, len(leavers) + 1))
    return axes


def _training(results: Results) -> charts.Axes:
    if not results.manifest.losses:
        return None
    trained, held_out = zip(*results.manifest.losses, strict=True)
    axes, epochs = charts.new_axes("Epoch", "Loss"), range(1, len(trained) + 1)
    axes.plot(epochs, trained, ".-", label="Trained on")
    if None not in held_out:
        axes.plot(epochs, held_out, ".-", label="Held out")
    axes.xaxis.get_major_locator().set_params(integer=True)
    charts.legend(axes)
    return axes
