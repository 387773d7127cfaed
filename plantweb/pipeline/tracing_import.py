"""Make a root recording's result from an RSML tracing, in place of tracking."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.rsml.image_matching import check_tracing_fits_image, find_traced_frame
from plantweb.formats.rsml.reader import RsmlRoot, RsmlTracing, read_rsml
from plantweb.formats.tracks_table import check_tracks_table_size
from plantweb.geometry.polyline import compute_arc_lengths, find_nearest_on_polyline
from plantweb.media.frames import Frames
from plantweb.model.findings import Finding, merge_frame_ranges
from plantweb.model.tracks import Point, ProgressCallback, RootClass, Tracking, TrackStatus
from plantweb.pipeline.tracing_propagation import PropagatedTracing, propagate_tracing

# Of a root that was cut to what an earlier scan shows: where it ends in the open, and where it ends on another root.
_IMAGE_DATED_CONFIDENCE, _OVERLAPPING_CONFIDENCE = 0.9, 0.4
_INTERPOLATED_CONFIDENCE = 0.3
_OVERLAP_WIDTHS = 1.5  # the greatest distance of a tip from a root that it lies on
_PLANT_LENGTH_QUANTITIES = (*(f"{name}_length" for name in (*RootClass, "total")), "total_elongation")


def read_starting_tracing(path: Path, file_name: str, size: tuple[int, int]) -> RsmlTracing:
    """Read the RSML at `path`, uploaded as `file_name`. Raise InputError unless it fits images of `size`."""
    tracing = read_rsml(path, file_name)
    check_tracing_fits_image(tracing, file_name, size)
    return tracing


def import_tracing(
    frames: Frames,
    path: Path,
    file_name: str,
    progress: ProgressCallback | None = None,
    weights_path: Path | None = None,
) -> Tracking:
    """Return the roots of the RSML at `path` in every scan, dated by the file or else by the images."""
    tracing = read_starting_tracing(path, file_name, (frames.width, frames.height))
    roots = tracing.roots
    check_tracks_table_size(len(roots), len(frames), file_name, "split the tracing")
    named_frame = find_traced_frame(tracing, file_name, dict(enumerate(frames.names or ())))
    # Dates after the traced image are those of another series, such as this one before a scan was removed.
    is_dated = tracing.last_frame is not None and tracing.last_frame <= (
        len(frames) - 1 if named_frame is None else named_frame
    )
    if not is_dated:
        roots = [replace(root, frames=None) for root in roots]
    traced_frame = tracing.last_frame if named_frame is None and is_dated else named_frame
    propagated = propagate_tracing(frames, roots, traced_frame, progress, weights_path)
    root_classes = _classify_roots(roots)
    table, curves = _build_tables(roots, root_classes, propagated)
    if table.empty:
        raise InputError(f"No root of {file_name} has a length, so check that it is the right file.")
    sources = {}
    for root, root_class in zip(roots, root_classes, strict=True):
        if root_class == RootClass.PRIMARY or root.plant_index not in sources:
            x, y = root.points[0].clip(0, [frames.width - 1, frames.height - 1]).tolist()
            sources[root.plant_index] = Point(x, y, propagated.traced_frame)
    return Tracking(
        table,
        propagated.camera,
        curves,
        unreadable=propagated.unreadable_frames,
        sources=tuple(sources[plant_index] for plant_index in sorted(sources)),
        findings=tuple(_iter_findings(frames, file_name, propagated, is_dated=is_dated)),
    )


def _classify_roots(roots: Sequence[RsmlRoot]) -> list[RootClass]:
    """A plant's primary is the main root with that label, or else its longest one."""
    root_classes = [
        RootClass.LATERAL if root.is_lateral or root.label == RootClass.LATERAL else RootClass.SEMINAL for root in roots
    ]
    ranking = sorted(
        (index for index, root_class in enumerate(root_classes) if root_class == RootClass.SEMINAL),
        key=lambda index: (roots[index].label == RootClass.PRIMARY, compute_arc_lengths(roots[index].points)[-1]),
    )
    for index in {roots[index].plant_index: index for index in ranking}.values():
        root_classes[index] = RootClass.PRIMARY
    return root_classes


def _build_tables(
    roots: Sequence[RsmlRoot], root_classes: Sequence[RootClass], propagated: PropagatedTracing
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `Tracking.table` and `Tracking.curves`. Tracks are numbered in the order of the file."""
    frame_count, rows, vertices = len(propagated.camera), list[tuple[object, ...]](), [np.empty((0, 4))]
    overlapping_tips = _find_overlapping_tips(propagated) if roots[0].frames is None else set()
    for index, (root, centerlines) in enumerate(zip(roots, propagated.centerlines, strict=True)):
        has_parent = root.parent_index is not None and propagated.centerlines[root.parent_index]
        parent = root.parent_index + 1 if root.parent_index is not None and has_parent else None
        hierarchy = root.plant_index + 1, root_classes[index].value, parent
        for frame in range(min(centerlines, default=frame_count), frame_count):
            if (centerline := centerlines.get(frame)) is None:
                rows.append((index + 1, frame, np.nan, np.nan, 0.0, TrackStatus.LOST.value, *hierarchy, np.nan, np.nan))
                continue
            confidence, status = 1.0, TrackStatus.TRACKED
            if frame > propagated.traced_frame or frame in propagated.skipped_frames:
                confidence, status = _INTERPOLATED_CONFIDENCE, TrackStatus.INTERPOLATED
            elif (index, frame) in overlapping_tips:
                confidence, status = _OVERLAPPING_CONFIDENCE, TrackStatus.DOUBTFUL
            elif frame < propagated.traced_frame and root.frames is None:
                confidence = _IMAGE_DATED_CONFIDENCE
            sizes_px = compute_arc_lengths(centerline)[-1], root.diameter_px
            rows.append((index + 1, frame, *centerline[-1], confidence, status.value, *hierarchy, *sizes_px))
            vertices.append(np.column_stack([np.full((len(centerline), 2), (index + 1, frame)), centerline]))
    point_columns = ["track", "frame", "x_px", "y_px"]
    columns = [*point_columns, "confidence", "status", "plant", "root_class", "parent", "length_px", "diameter_px"]
    return (
        pd.DataFrame(rows, columns=columns).astype({"parent": "Int64"}),
        pd.DataFrame(np.concatenate(vertices), columns=point_columns).astype({"track": int, "frame": int}),
    )


def _find_overlapping_tips(propagated: PropagatedTracing) -> set[tuple[int, int]]:
    """Return the root index and frame of each image-dated tip that lies on another root, which may hide its end."""
    overlapping_tips = set[tuple[int, int]]()
    for frame in set(range(propagated.traced_frame)) - propagated.skipped_frames:
        indices = np.array([index for index, by_frame in enumerate(propagated.centerlines) if frame in by_frame], int)
        tips = np.array([propagated.centerlines[index][frame][-1] for index in indices])
        for index in indices:
            distances_px = find_nearest_on_polyline(tips, propagated.centerlines[index][frame])[0]
            is_overlapping = (distances_px <= _OVERLAP_WIDTHS * propagated.widths_px[index]) & (indices != index)
            overlapping_tips.update((other, frame) for other in indices[is_overlapping].tolist())
    return overlapping_tips


def _iter_findings(
    frames: Frames, file_name: str, propagated: PropagatedTracing, *, is_dated: bool
) -> Iterator[Finding]:
    frame = propagated.traced_frame
    image_name = f"{frames.names[frame]} (frame {frame})" if frames.names else f"frame {frame}"
    dating_text = f" Earlier frames are dated from {'that file' if is_dated else 'the images'}." if frame else ""
    yield Finding("input", f"The roots are those of {file_name}, as a tracing of {image_name}.{dating_text}", "info")
    if later_frames := set(range(frame + 1, len(frames))) - set(propagated.unreadable_frames):
        message = (
            f"The tracing ends at frame {frame}, so lengths after it are unknown. "
            "Move the tips in those frames, or trim them."
        )
        frame_ranges = merge_frame_ranges(later_frames)
        yield Finding("input", message, frame_ranges=frame_ranges, quantities=_PLANT_LENGTH_QUANTITIES)
    if propagated.unregistered_frames:
        message = "Some frames could not be registered to the traced one, so check that the roots lie on them."
        yield Finding("registration", message, frame_ranges=merge_frame_ranges(propagated.unregistered_frames))
