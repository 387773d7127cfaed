"""Background jobs: their persistent queues, their scheduler, and the functions that worker processes run."""
