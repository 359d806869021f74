"""Calendar time: the level of churn that all customers share in each period, and its forecast."""
