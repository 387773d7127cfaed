"""Synthetic plant images with ground truth, for examples, training and tests."""
