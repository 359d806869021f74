"""Raw tables to observations, labels and TFRecords. Only `pipeline` imports Beam."""
