"""Reading and writing tables as Arrow batches, without interpreting what the columns mean."""
