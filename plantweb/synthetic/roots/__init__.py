"""Synthetic roots: geometry, backgrounds, scan series and training patches."""
