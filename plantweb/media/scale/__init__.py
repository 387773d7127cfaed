"""Propose a scale from a ruler or a dish in the image, or from the resolution that its file states."""
