"""JPEG previews of frames: rendering, disk cache and prefetch."""
