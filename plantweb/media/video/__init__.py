"""Decoding video files, with exact frame indexing."""
