"""Customers and revenue by month, with bands; customers' values, cohorts and scenarios."""
