"""`churncast serve`: predictions over HTTP."""

from churncore.artifacts.manifest import model_at
from serving.models.loading import load_predictor


def serve(model: str, host: str, port: int) -> None:
    """Load the model in a folder, and answer HTTP requests with it until the process is stopped."""
    folder, manifest = model_at(model)

    from serving.online import http

    http.serve(load_predictor(folder, manifest), host, port)
