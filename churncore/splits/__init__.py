"""How rows are assigned to the training, validation and test splits."""
