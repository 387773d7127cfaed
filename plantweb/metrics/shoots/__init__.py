"""Shoot metrics: kinematics, periodicity, cycles and stem shape."""
