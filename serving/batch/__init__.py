"""Batch prediction, from a table to a file or a BigQuery table."""
