"""Making predictions with a saved model: in batch, in memory or over HTTP.

Only `serving.batch` imports Beam.
"""

from churncore.console import quiet_tensorflow

quiet_tensorflow()
