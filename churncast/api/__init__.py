"""The Python API for tables in memory: `fit`, `Model` and the scikit-learn estimator."""
