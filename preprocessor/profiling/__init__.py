"""The first pass over a table, which detects its formats and takes a sample."""
