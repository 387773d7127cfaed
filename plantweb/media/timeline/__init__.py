"""Decide the order and the times of a series of images. `resolver.resolve_timeline` is the entry point."""
