"""Videos and image sequences behind one interface, `Frames`."""

lazy from plantweb.media.loader import open_frames

__all__ = ["open_frames"]
