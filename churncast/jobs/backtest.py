"""`churncast backtest`: at several past dates, train on what was known and score what followed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from churncast.backtesting.past_scores import YOUR_SCORES, PastScores
from churncast.backtesting.results import MeanResult, Trial, as_table, means_of
from churncast.decisions.bootstrap import Resampling
from churncast.decisions.ranking import TOP
from churncast.decisions.scores import Scores
from churncast.evaluation.horizon_labels import Cohort
from churncast.evaluation.horizon_scores import FEWEST_OF_A_CLASS
from churncast.evaluation.trained_model import undo_outcome_sampling
from churncast.opening import checked_horizon
from churncast.report import printing
from churncore.artifacts.summary import Summary
from churncore.config import Config, Split
from churncore.config.loading import Given, load_config
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.io.atomic import atomic_write, claim, locked
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.reading import resolve_source
from churncore.io.tables.writing import publish_table
from churncore.outcomes.observations import Observations, concatenate
from churncore.outcomes.schema import ID
from preprocessor.in_memory import prepare_job
from preprocessor.profiling.scan import PreprocessingJob

BACKTEST = "backtest.csv"
_FEWEST_EVENTS = 30
_HORIZONS_IN_THE_DATA = 8


@dataclass(frozen=True)
class BacktestResult:
    """The result of `backtest`."""

    means: list[MeanResult]
    """For each horizon and model: its figures over all the dates, and churncast's lead."""
    path: str
    """The path of `backtest.csv`, which has a row for each date, horizon and model."""

    def __repr__(self) -> str:
        return printing.backtest_text(self)


@one_snapshot()
def backtest(config: Config | Given) -> BacktestResult:
    """Replay the past, as `churncast backtest` does.

    At each of `backtest.dates` past dates, it trains on what was known and scores the customers
    who were active then. Gradient boosting on the same features, two simple baselines and the
    scores in `backtest.scores` stand beside it. No trained model is needed, and none is changed.

    Args:
        config: The path of a YAML config, or its contents as a dict.

    Returns:
        The `means` over the dates, and the `path` of `backtest.csv`.

    Raises:
        ChurncastError: The config or the data is wrong, or the data has too short a past.

    Examples:
        >>> import churncast
        >>> config = {
        ...     "data": {
        ...         "source": "configs/data/subscriptions.csv",
        ...         "subscriptions": {"start": "start_date", "end": "end_date"},
        ...     },
        ...     "horizons": [90],
        ...     "backtest": {"dates": 1},
        ...     "model": {"members": 1},
        ...     "output": "runs/past",
        ... }
        >>> [mean.model for mean in churncast.backtest(config).means]
        ['churncast', 'gradient boosting', 'tenure alone', 'linear model']
    """
    config = load_config(config)
    if not config.data.outcome.date_columns:
        raise ChurncastError(f"A backtest needs dates, which data.{config.data.kind} lacks.")
    with locked(config.output):
        path = claim(config.output, BACKTEST)
        summary, everything = _prepared(config, path)
        summary = summary.model_copy(update={"horizons": _horizons(config, summary)})
        trials = list(_trials(everything, summary, config))
        if not trials:
            raise ChurncastError(
                f"No past date has {_FEWEST_EVENTS} events before it, and {FEWEST_OF_A_CLASS} "
                "leavers and stayers after it. Give other horizons, or a longer history."
            )
        table = as_table(trials)
        publish_table(path, table.schema, table.to_batches())
    return BacktestResult(means_of(trials), path)


def _prepared(config: Config, path: str) -> tuple[Summary, Observations]:
    """Build the features once for all dates. A warm start is ignored, since it saw the future."""
    whole = config.model_copy(update={"split": Split(validation=0, test=0), "warm_start": None})
    job = PreprocessingJob.configured(resolve_source(config.data, config.cloud.project), whole)
    with atomic_write(path) as staging:
        summary, splits = prepare_job(job, config.data.columns, staging.folder)
    for text in (*summary.remarks(), f"{summary.implied()}."):
        note(text)
    return summary, concatenate(splits["train"])


def _horizons(config: Config, summary: Summary) -> list[float]:
    """Return the config's horizons, or else those of the model that leave room for many dates."""
    manifest = summary.manifest()
    if config.horizons:
        return [checked_horizon(horizon, manifest, "horizons") for horizon in config.horizons]
    if config.decision and config.decision.horizon:
        return [checked_horizon(config.decision.horizon, manifest, "decision.horizon")]
    longest = max(manifest.observed[1] / _HORIZONS_IN_THE_DATA, manifest.horizons[0])
    return [horizon for horizon in manifest.horizons if horizon <= longest]


def _dates(cohort: Cohort, horizon: float, count: int) -> list[float]:
    """Choose the latest dates whose horizons have passed and do not overlap, as times ago."""
    chosen = [0.0]
    for ago in np.unique(cohort.schema.churn.moments(cohort.outcomes, horizon, count).ago):
        if ago >= chosen[-1] + horizon:
            chosen.append(float(ago))
    return chosen[count:0:-1]


def _trials(everything: Observations, summary: Summary, config: Config) -> Iterator[Trial]:
    schema, manifest = summary.table, summary.manifest()
    past_scores = PastScores.read(config, manifest.horizons)
    from churncast.backtesting.contenders import CHURNCAST, Contenders

    scored = undo_outcome_sampling(everything, manifest)
    cohort = Cohort.of(scored, schema)
    resampling = Resampling.of(cohort.customers)
    capacity = config.decision.capacity if config.decision else None
    sampled = schema.feature_source.share_of_rows
    for ago in _dates(cohort, max(manifest.horizons), config.backtest.dates):
        day, known = schema.date_before(ago), everything.as_known(ago)
        assert day is not None
        cases = [cohort.cases_on(horizon, ago) for horizon in manifest.horizons]
        cases = [c for c in cases if min(c.churned.sum(), (~c.churned).sum()) >= FEWEST_OF_A_CLASS]
        if known.event.sum() < _FEWEST_EVENTS or not cases:
            note(f"Skipped {day}, which has too few outcomes before or after it.")
            continue
        note(f"Training on what was known on {day}.")
        then = summary.model_copy(update={"table": schema.with_outcome(as_of=day)})
        contenders = Contenders(known, then, config)
        for examples in cases:
            customers, horizon = scored.take(examples.rows), examples.horizon
            risks = contenders.risks(customers, replace(examples, rows=np.arange(len(examples))))
            if past_scores:
                risks[YOUR_SCORES] = past_scores.on(day, horizon, customers.batch[ID])
            draws = Resampling(resampling.groups[examples.rows], resampling.counts)
            ours = Scores(examples.churned, risks[CHURNCAST].astype(float), examples.weight, draws)
            top = min(capacity * sampled / len(examples), 1) if capacity else TOP
            for model, risk in risks.items():
                rows = np.flatnonzero(np.isfinite(risk))
                if (own := replace(ours, score=risk.astype(float)).take(rows)).has_both:
                    yield Trial.of(day, horizon, model, own, ours.take(rows), top)
                else:
                    note(f"On {day}, {model} cover too few of the active customers to be judged.")
