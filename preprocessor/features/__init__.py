"""Decides which columns become features and of which type, and computes their statistics."""
