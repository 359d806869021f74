"""Evaluating a trained model against observed outcomes, baselines and other models."""
