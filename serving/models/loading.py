"""Opening a model folder. TensorFlow is imported only once a model is really wanted."""

from churncore.artifacts.manifest import Manifest
from churncore.survival.predictor import Predictor


def load_predictor(folder: str, manifest: Manifest) -> Predictor:
    """Load the model in a folder, to predict at the horizons and threshold of `manifest`.

    Raises:
        ChurncastError: The folder's network is missing, damaged, or not this manifest's.
    """
    from serving.models.saved_model import SavedModelPredictor, load_saved

    return SavedModelPredictor(load_saved(folder, manifest.network), manifest)
