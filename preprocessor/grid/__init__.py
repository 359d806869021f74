"""Chooses the time grid: the intervals for which the model predicts a hazard."""
