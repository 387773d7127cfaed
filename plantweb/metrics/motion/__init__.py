"""The motion of any tracked point: its smoothed path, its sampling and its oscillation."""
