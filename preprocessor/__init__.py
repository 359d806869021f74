"""Turns raw tables into observations, labels and TFRecords. Only `pipeline` imports Beam."""
