"""The definition of churn for each kind of input, and the observations that rows become."""
