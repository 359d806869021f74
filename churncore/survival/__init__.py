"""Survival analysis on plain arrays: labels, curves, estimators and metrics."""
