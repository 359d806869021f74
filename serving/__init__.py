"""A saved model to predictions. Only `batch` imports Beam."""

from churncore.console import quiet_tensorflow

quiet_tensorflow()
