"""Neural network architectures, their weights and inference."""
