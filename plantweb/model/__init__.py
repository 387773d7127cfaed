"""Data types that all stages share: recordings, tracks, calibration, centerlines and analyses."""
