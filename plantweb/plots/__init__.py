"""Plotly figures, static chart images and video overlays."""
