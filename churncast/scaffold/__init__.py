"""`churncast init`: a first config for a table."""
