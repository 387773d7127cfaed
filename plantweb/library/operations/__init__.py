"""The base classes of `Library`, one for each group of its methods."""
