"""Tables in and out, as Arrow batches. Nothing here knows what a column means."""
