"""Apply corrections to a tracking result."""
