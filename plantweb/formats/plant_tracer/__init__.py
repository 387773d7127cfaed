"""Read and write Plant Tracer's tables."""
