"""Opening a stored model for prediction."""
