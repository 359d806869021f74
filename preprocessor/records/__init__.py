"""The second pass over a table, which writes its TFRecords and their summary."""
