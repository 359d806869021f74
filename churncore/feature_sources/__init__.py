"""Where a customer's features come from: the columns of a table, or the history in a log."""
