"""Code that every stage shares: config, table I/O, time intervals, survival curves and metrics.

This package imports neither TensorFlow nor Beam.
"""
