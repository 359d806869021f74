"""Each customer's return on an offer, from a Bayesian model of their own history."""
