"""`churncast monitor`: drift in the customers, the scores and the outcomes."""
