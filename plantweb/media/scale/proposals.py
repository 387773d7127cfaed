"""Collect the scales that a recording suggests."""

from contextlib import suppress
from dataclasses import replace

from plantweb.errors import InputError
from plantweb.media.frames import Frames
from plantweb.media.scale.dish import detect_dish
from plantweb.media.scale.ruler import detect_ruler
from plantweb.model.calibration import Ruler
from plantweb.model.recording import Clip
from plantweb.model.scale_proposals import Dish, ScaleProposals
from plantweb.model.tracks import Point

_MAX_SEARCH_PIXELS = 13e6  # a phone's photo; a larger image is halved until it fits
_MAX_RETRY_PIXELS = 2.1e6  # a video's frame, of which a second one is cheap


def propose_scales(frames: Frames, clip: Clip) -> ScaleProposals:
    """Search the first readable frame. If it is small and gives nothing, a hand or darkness may be why: try another."""
    frame_indices = [clip.first_readable_frame]
    if clip.width * clip.height <= _MAX_RETRY_PIXELS and clip.content_frame_count // 2 > frame_indices[0]:
        frame_indices.append(clip.content_frame_count // 2)
    proposals = ScaleProposals()
    for frame_index in frame_indices:
        with suppress(InputError):  # tracking reports an unreadable frame
            proposals = _search_frame(frames, frame_index, proposals)
        if proposals.ruler:
            break
    return replace(proposals, resolution=frames.read_stated_resolution(frame_indices[0]))


def _search_frame(frames: Frames, frame_index: int, proposals: ScaleProposals) -> ScaleProposals:
    """Return the frame's ruler or else `proposals`, with the frame's dish if they have none."""
    reduction = 1
    while frames.width * frames.height > _MAX_SEARCH_PIXELS * reduction**2:
        reduction *= 2
    image = frames[frame_index].grey(max(frames.width, frames.height) // reduction)

    def convert_point(position: complex) -> Point:
        x = (position.real + 0.5) * frames.width / image.shape[1] - 0.5
        y = (position.imag + 0.5) * frames.height / image.shape[0] - 0.5
        return Point(round(x, 2), round(y, 2), frame_index)

    if span := detect_ruler(image):
        return ScaleProposals(Ruler((convert_point(span.start), convert_point(span.end)), span.length_mm))
    if not proposals.dish and (outline := detect_dish(image)):
        ends = convert_point(outline.start), convert_point(outline.end)
        proposals = replace(proposals, dish=Dish(outline.shape, ends))
    return proposals
