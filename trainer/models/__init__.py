"""Keras models built from the layers: the hazard model with its loss, and the uplift models."""
