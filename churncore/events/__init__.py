"""Turns a transaction log into dated snapshots of its customers.

Raw rows are completed and filtered (`opening`), parsed into lines (`lines`), partitioned by
customer (`shards`), summed into daily purchase histories (`histories`), and turned into features on
chosen dates (`snapshots`).
Throughout, a day is an integer that counts from 1970-01-01.
"""
