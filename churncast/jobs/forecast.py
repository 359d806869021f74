"""`churncast forecast`: customers and revenue by month, cohorts, and each customer's value."""

from dataclasses import dataclass

import pyarrow as pa

from churncast.evaluation.model_scores import METRICS, Metrics
from churncast.evaluation.segments import choose_segments
from churncast.forecasting.monthly import Question, monthly_forecast
from churncast.forecasting.purchases import expected_purchases
from churncast.forecasting.results import (
    FORECAST_FILES,
    STORED,
    VALUES,
    SegmentValue,
    StoredForecast,
)
from churncast.forecasting.scenarios import Campaign, check_scenarios
from churncast.forecasting.tables import tables_of
from churncast.forecasting.values import groups_of
from churncast.jobs.model_results import last_plan
from churncast.jobs.stale_results import renew_report
from churncast.opening import request_after_training, source_of
from churncast.report import printing
from churncore.artifacts.json_files import as_json, read_result
from churncore.artifacts.manifest import Folders, read_manifest
from churncore.config import Config
from churncore.config.loading import Given, load_config
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.atomic import atomic_write, claim, locked, replace_results
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.writing import write_table
from serving.models.loading import load_predictor


@dataclass(frozen=True)
class ForecastResult:
    """The result of `forecast`."""

    figures: StoredForecast
    """The totals, as `forecast.json` stores them."""
    paths: dict[str, str]
    """The path of each table that was written, by its name, such as `forecast.csv`."""
    report: str | None
    """The path of the report, or None if the output folder lacks this model's training records."""

    def __repr__(self) -> str:
        return printing.forecast_text(self)


@one_snapshot()
def forecast(config: Config | Given) -> ForecastResult:
    """Forecast customers and revenue by month, as `churncast forecast` does.

    It scores the config's source with the model in the output folder, so call `run` first. It
    writes `forecast.csv`, `values.csv` and, where there are dates, `cohorts.csv`, and updates the
    report. For a log it writes only `values.csv`, with expected purchases and spend.

    Args:
        config: The path of a YAML config, or its contents as a dict. docs/forecast.md describes its
            `forecast` section.

    Returns:
        The `figures`, the `paths` of the tables, and that of the `report`.

    Raises:
        ChurncastError: There is no trained model, or the config or the data is wrong.

    Examples:
        >>> import churncast
        >>> config = {
        ...     "data": {
        ...         "source": "configs/data/subscriptions.csv",
        ...         "subscriptions": {"start": "start_date", "end": "end_date"},
        ...     },
        ...     "model": {"members": 1},
        ...     "training": {"epochs": 2},
        ...     "forecast": {"revenue": "monthly_fee", "months": 6},
        ...     "output": "runs/finance",
        ... }
        >>> trained = churncast.run(config)
        >>> churncast.forecast(config).paths["forecast.csv"]
        'runs/finance/forecast.csv'
    """
    config = load_config(config)
    output, settings, folder = config.output, config.forecast, Folders.within(config.output).model
    manifest = read_manifest(folder)
    with locked(output):
        plan, schema = last_plan(config), manifest.table
        if not schema.churn.has_lifetime and (settings.scenarios or settings.new_customers):
            raise ChurncastError("A log's forecast takes no scenarios and no new_customers.")
        check_scenarios(settings, manifest)
        has_campaign = any(scenario.campaign for scenario in settings.scenarios.values())
        campaign = Campaign.within(output, plan) if has_campaign else None
        metrics = read_result(Metrics, storage.join(output, METRICS))
        segments = choose_segments(manifest, metrics.importance if metrics else {}, config.segments)
        source, request, predictor = (
            source_of(config, schema),
            request_after_training(config),
            load_predictor(folder, manifest),
        )
        monthly = None
        if schema.churn.has_lifetime:
            question = Question(source, request, predictor, settings, segments, campaign)
            monthly, values, table = monthly_forecast(question)
        else:
            values, table = expected_purchases(
                source, request, predictor, settings.months, segments
            )
        for text in (*table.notes, *(monthly.notes if monthly else ())):
            note(text)
        by_segment: dict[str, dict[str, SegmentValue]] = {}
        for column, value, rows in groups_of(segments, values.codes):
            by_segment.setdefault(column, {})[value] = values.summed(rows)
        figures = StoredForecast(
            model=manifest.identity,
            as_of=table.schema.as_of,
            monthly=monthly,
            value_months=values.months,
            value=values.summed(),
            segment_values=by_segment,
        )
        tables = (tables_of(monthly) if monthly else {}) | {
            VALUES: values.table(schema.columns.id, segments)
        }
        paths = _publish(output, tables, figures)
        return ForecastResult(figures, paths, renew_report(config, manifest, plan))


def _publish(output: str, tables: dict[str, pa.Table], figures: StoredForecast) -> dict[str, str]:
    """Replace the last forecast's files, once all of the new ones are whole."""
    paths = {name: claim(output, name) for name in (*tables, STORED)}
    with atomic_write(paths[STORED]) as draft:
        for name, table in tables.items():
            write_table(storage.join(draft.folder, name), table.schema, table.to_batches())
        storage.write_text(storage.join(draft.folder, STORED), as_json(figures))
        replace_results(draft.folder, output, FORECAST_FILES)
    return {name: paths[name] for name in tables}
