"""Score tracks against ground truth."""
