"""From TFRecords to shuffled batches of tensors."""
