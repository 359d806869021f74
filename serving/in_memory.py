"""Prediction in this process, without Beam, through the same functions as the batch job."""

import pyarrow as pa

from churncore.config.request import Request
from churncore.feature_sources.inputs import Input
from churncore.io.tables.parts import Rows
from churncore.survival.predictor import Predictor
from serving.inputs.observations import over_rows
from serving.predictions import ScoringLog, id_name_in, merge_scoring_logs, predictions, score_rows


def predict_table(
    table: Input, predictor: Predictor, request: Request
) -> tuple[pa.Table, list[str]]:
    """Predict for every row of an input.

    Returns:
        The predictions, and notes for the user on rejected rows and unusual input.

    Raises:
        ChurncastError: No row can be scored.
    """

    def predict(rows: Rows) -> tuple[pa.RecordBatch, ScoringLog]:
        scored, rejected = score_rows(rows, table, predictor)
        batch, scoring_log = predictions(scored, predictor, request, id_name_in(rows, table.schema))
        return batch, scoring_log + rejected

    results = list(over_rows(table, predict))
    scoring_log = merge_scoring_logs(scoring_log for _, scoring_log in results)
    scoring_log.unscored.refuse_if_all(scoring_log.rows, table.first_part.file)
    notes = [*table.notes, *scoring_log.notes(predictor.manifest)]
    return pa.Table.from_batches(batch for batch, _ in results), notes
