"""Synthetic shoots: geometry, time-lapse scenes and training pairs."""
