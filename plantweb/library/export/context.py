"""The interface through which exporters use the library."""

from typing import Protocol

from plantweb.library.review.manager import ReviewManager
from plantweb.workers.pool import ProcessPool


class ExportContext(Protocol):
    """The members of `Library` that exporters need: its results, and its decoders for images and video."""

    @property
    def review_manager(self) -> ReviewManager:
        """The recordings, results and reviews."""

    @property
    def background_decoder_pool(self) -> ProcessPool:
        """The processes that render overlay videos."""

    def get_preview(self, id: str, frame: int, *, flipped: bool = False) -> bytes:
        """Return a small JPEG of the whole frame."""
