"""Names in the action lists that `churncast decide` writes and `churncast promotions` reads."""

ACTION, CONTACT, HOLDOUT = "action", "contact", "holdout"
"""The column that says what to do with a customer, and its two values."""
LISTS = "lists"
"""The folder that keeps a dated copy of every list."""
