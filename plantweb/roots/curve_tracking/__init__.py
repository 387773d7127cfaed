"""The default root tracker for a series: each root is carried between scans as a curve."""
