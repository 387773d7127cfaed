"""Polylines, affine transforms and masks."""
