"""Training, tuning, registry and batch prediction jobs on Vertex AI."""
