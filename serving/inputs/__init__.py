"""Reading the rows that are to be scored."""
