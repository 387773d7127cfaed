"""Decoding image files and image sequences, in a directory or a ZIP."""
