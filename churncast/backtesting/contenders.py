"""The models of one past date: churncast's, gradient boosting and the simple baselines."""

from functools import partial

import numpy as np

from churncast.evaluation.baselines import Baselines, feature_matrix
from churncast.evaluation.horizon_labels import Cohort, HorizonLabels
from churncast.evaluation.trained_model import undo_outcome_sampling
from churncore.arrays import Floats
from churncore.artifacts.summary import Summary
from churncore.config import Learning
from churncore.outcomes.observations import Observations
from churncore.survival.predictor import curves_of
from serving.models.onnx_predictor import OnnxPredictor
from trainer.data.dataset import from_observations
from trainer.export import to_onnx
from trainer.loop.callbacks import run_to_end
from trainer.stages import train_in_stages

CHURNCAST, BOOSTING = "churncast", "gradient boosting"
_FOLDS = 7


class Contenders:
    """Models that have seen only `known`, the observations as they stood on a past date."""

    def __init__(self, known: Observations, summary: Summary, learning: Learning) -> None:
        manifest = summary.manifest()
        (trained,) = train_in_stages(
            summary,
            lambda split: from_observations([known] if split == "train" else [], manifest),
            learning,
            lambda _, fit: run_to_end(fit),
        )
        network = to_onnx(trained.fit.network, trained.manifest)
        self._predictor = OnnxPredictor(network, trained.manifest)
        self._known, self._manifest = undo_outcome_sampling(known, manifest), manifest
        self._cohort = Cohort.of(self._known, manifest.table)
        self._baselines = Baselines(self._known, manifest)
        self._baseline_inputs = self._baselines.of_features(self._known)

    def risks(self, customers: Observations, examples: HorizonLabels) -> dict[str, Floats]:
        """Each model's probabilities of churn for some examples, whose rows are `customers`'."""
        curves = curves_of(self._predictor, customers)
        risks = {
            CHURNCAST: examples.at_one_level(today=True).risk(curves, self._predictor.manifest)
        }
        past = self._cohort.cases(examples.horizon)
        if 0 < past.churned.sum() < len(past):
            risks[BOOSTING] = self._boosted(past, customers, examples)
            fitted = self._baselines.scores(past, self._baseline_inputs)
            scores = self._baselines.scores(examples, self._baselines.of_features(customers))
            risks |= {name: _as_risk(fitted[name], past, scores[name]) for name in scores}
        return risks

    def _boosted(
        self, past: HorizonLabels, customers: Observations, examples: HorizonLabels
    ) -> Floats:
        """Fit trees for one horizon on the network's features and the tenure, and predict."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        def inputs(observations: Observations, labels: HorizonLabels) -> Floats:
            matrix = feature_matrix(observations.take(labels.rows), self._manifest)
            return np.column_stack([labels.tenure.astype(np.float32), matrix])

        matrix, numbers = inputs(self._known, past), len(self._manifest.table.keys("number"))
        # Trees cannot split on a column that has no value yet.
        used = ~np.isnan(matrix).all(axis=0)
        # A customer's examples share their outcome, so whole customers are held out to stop on.
        held = past.customers % _FOLDS == 0
        can_stop = all(len(np.unique(past.churned[side])) == 2 for side in (held, ~held))
        trees = HistGradientBoostingClassifier(
            learning_rate=0.05,
            max_iter=600 if can_stop else 50,
            max_leaf_nodes=15,
            min_samples_leaf=50,
            l2_regularization=10,
            max_features=0.5,
            categorical_features=(np.arange(matrix.shape[1]) > numbers)[used],
            early_stopping=can_stop,
            n_iter_no_change=20,
            random_state=0,
        )
        fit, matrix = trees.fit, matrix[:, used]
        if can_stop:
            fit = partial(fit, X_val=matrix[held], y_val=past.churned[held])
        kept = ~(held & can_stop)
        fit(matrix[kept], past.churned[kept])
        return np.asarray(trees.predict_proba(inputs(customers, examples)[:, used])[:, 1])


def _as_risk(fitted: Floats, past: HorizonLabels, scores: Floats) -> Floats:
    """Turn a baseline's scores into probabilities, by a logistic curve through past outcomes."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    curve = make_pipeline(StandardScaler(), LogisticRegression()).fit(fitted[:, None], past.churned)
    return np.asarray(curve.predict_proba(scores[:, None])[:, 1])
