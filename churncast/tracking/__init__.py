"""What is kept of each training: earlier models to go back to, and runs in MLflow."""
