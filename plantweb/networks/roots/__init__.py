"""The root segmentation network."""
