"""The default root tracker: segment each scan with a network, trace its roots, and link them through time."""
