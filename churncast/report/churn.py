"""The churn report, `report.html`, and its charts."""

from churncast.report import charts
from churncast.report.pages import rendered
from churncast.report.results import Results
from churncast.report.sentences import sentences

__all__ = ["Results", "page"]


def page(results: Results) -> str:
    """Render the churn report as HTML. A chart whose results are missing is left out."""
    drawn = {
        "curves": _curves(results),
        "roc": _roc(results),
        "reliability": _reliability(results),
        "months": _months(results),
        "training": _training(results),
    }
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
