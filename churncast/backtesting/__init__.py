"""Replaying the past: models that are trained on what was known, and scored on what followed."""
