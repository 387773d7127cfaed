"""The published root trackers of Alabart: tip detection and the forward and backward costs."""
