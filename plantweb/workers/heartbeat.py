"""Heartbeats that readers emit, so that a worker on a long file is not mistaken for one that hangs."""

from collections.abc import Callable

heartbeat_listeners: list[Callable[[], None]] = []


def emit_heartbeat() -> None:
    """Report that a packet, an image or a block of a file has been read. Thread-safe."""
    for listener in heartbeat_listeners:
        listener()
