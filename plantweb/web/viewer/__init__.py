"""Server-side state of the frame viewer: set-up marks, tracks and overlays."""
