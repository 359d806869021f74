"""Uplift models, which predict from features how much an offer changes a customer's outcome."""
