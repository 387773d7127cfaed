"""Downloadable files of one recording or of a selection."""
