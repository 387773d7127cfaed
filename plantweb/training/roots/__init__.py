"""Training and fine-tuning of the root network."""
