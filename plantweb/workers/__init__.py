"""The worker process pool, and helpers for threads and progress reporting."""
