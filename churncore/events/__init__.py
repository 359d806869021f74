"""Features from dated rows: a transaction log, or the tables of `data.events`.

A log's rows are completed and filtered (`opening`), parsed (`lines`), partitioned by customer
(`shards`), summed by day (`histories`), and turned into features on chosen dates (`snapshots`). A
table of events goes the same way, through `event_tables`, `event_shards` and `event_features`.
Throughout, a day is an integer that counts from 1970-01-01.
"""
