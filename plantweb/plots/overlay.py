"""Draw tracks, a timestamp and a scale bar on a recording's frames, for key frames and the overlay video."""

import math
from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from plantweb.geometry.transforms import to_frame_px
from plantweb.media.encoding import write_video
from plantweb.media.frames import Frames
from plantweb.media.image_transforms import ImageSize, resize_image
from plantweb.media.unreadable import TolerantFrames
from plantweb.media.video.prefetch import prefetch_in_thread
from plantweb.model.analysis import Analysis
from plantweb.model.centerlines import STEADY_COLUMNS
from plantweb.model.tracks import ProgressCallback, TrackStatus
from plantweb.plots.roots import ROOT_CLASS_COLORS
from plantweb.plots.shoots import get_track_color

# Smaller frames are upscaled so that the text is legible. Roots need more resolution than shoots.
_MIN_SIDE_PX, _MAX_SIDE_PX = 640, {"shoots": 1280, "roots": 1920}
_TARGET_DURATION_S, _MAX_FPS = 12, 60
_TRAJECTORY_FRAMES = 300  # a longer trajectory hides the plant
_MAX_SCALE_BAR_FRACTION = 0.3  # of the image's width
_SUBPIXEL_BITS = 3  # fixed-point coordinates, in eighths of a pixel
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE = (255, 255, 255)


class OverlayRenderer:
    """Draws one recording's results on its frames.

    `camera` is `Tracking.camera`, (frames, 2, 3). `frame_size` is the original (width, height), and `long_side` limits
    the output's size in pixels.
    """

    def __init__(self, analysis: Analysis, camera: np.ndarray, frame_size: ImageSize, long_side: int) -> None:
        self._analysis, self._camera = analysis, camera
        self.long_side = min(max(*frame_size, _MIN_SIDE_PX), long_side)
        self._zoom = self.long_side / max(frame_size)
        self._size = max(1, round(frame_size[0] * self._zoom)), max(1, round(frame_size[1] * self._zoom))
        self._line_width = max(1.0, math.sqrt(self._size[0] * self._size[1]) / 550)  # in px
        self._times_s = analysis.timeline.set_index("frame").time_s
        if analysis.kind == "roots":
            hex_colors = analysis.summary.set_index("track").root_class.map(ROOT_CLASS_COLORS).to_dict()
        else:
            hex_colors = {track: get_track_color(analysis, track) for track in analysis.summary.track}
        self._colors = {track: tuple(bytes.fromhex(color[1:])) for track, color in hex_colors.items()}
        observed = analysis.tracks.dropna(subset="x_px")
        self._tips = _FrameIndex(
            observed.assign(is_uncertain=observed.status.isin([TrackStatus.DOUBTFUL, TrackStatus.INTERPOLATED])),
            "is_uncertain",
        )
        self._centerlines = _FrameIndex(analysis.curves)
        self._trajectories = {
            track: (rows.frame.to_numpy(), rows[STEADY_COLUMNS].to_numpy())
            for track, rows in (observed.groupby("track") if analysis.kind == "shoots" else ())
        }

    def render(self, image: np.ndarray, frame: int) -> np.ndarray:
        """Return a copy of `image` with the overlay. `image` is the displayed frame in RGB, at any resolution."""
        canvas = resize_image(image, self._size) if image.shape[1::-1] != self._size else image.copy()
        self._draw_centerlines(canvas, frame)
        self._draw_trajectories(canvas, frame)
        for track, x, y, is_uncertain in self._tips.get_rows(frame).tolist():
            self._draw_tip(canvas, int(track), np.array([x, y]), bool(is_uncertain))
        self._draw_timestamp(canvas, frame)
        self._draw_scale_bar(canvas, frame)
        return canvas

    def _to_fixed_point(self, points: np.ndarray) -> np.ndarray:
        """Convert frame pixels to OpenCV's fixed-point coordinates on the canvas."""
        return np.rint(((points + 0.5) * self._zoom - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)

    def _draw_centerlines(self, canvas: np.ndarray, frame: int) -> None:
        if len(rows := self._centerlines.get_rows(frame)):
            starts = np.flatnonzero(np.diff(rows[:, 0], prepend=-1))
            width = round(0.7 * self._line_width) if self._analysis.kind == "roots" else 1
            lines = np.split(self._to_fixed_point(rows[:, 1:]), starts[1:])
            for track, line in reversed(list(zip(rows[starts, 0], lines, strict=True))):  # main roots on top
                cv2.polylines(canvas, [line], False, self._colors[track], width, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _draw_trajectories(self, canvas: np.ndarray, frame: int) -> None:
        for track, (frames, stabilized_points) in self._trajectories.items():
            recent = slice(*frames.searchsorted([frame - _TRAJECTORY_FRAMES, frame + 1]))
            points = self._to_fixed_point(to_frame_px(self._camera[frame], stabilized_points[recent]))
            segments = np.split(points, np.flatnonzero(np.diff(frames[recent]) > 1) + 1)
            if len(points):
                cv2.polylines(
                    canvas, segments, False, self._colors[track], int(self._line_width), cv2.LINE_AA, _SUBPIXEL_BITS
                )

    def _draw_tip(self, canvas: np.ndarray, track: int, position: np.ndarray, is_uncertain: bool) -> None:
        """Draw a circle, or a diamond for a doubtful or interpolated tip. A shoot's tip is labeled with its track."""
        is_shoot, color = self._analysis.kind == "shoots", self._colors[track]
        size = 9 if is_shoot else 4 if is_uncertain else 2
        (x, y), radius = self._to_fixed_point(position).tolist(), round(self._line_width * size * 2**_SUBPIXEL_BITS)
        width = round(1.6 * self._line_width) if is_shoot else 1
        if is_uncertain:
            corners = np.array([(x - radius, y), (x, y - radius), (x + radius, y), (x, y + radius)], np.int32)
            cv2.polylines(canvas, [corners], True, color, width, cv2.LINE_AA, _SUBPIXEL_BITS)
        else:
            cv2.circle(canvas, (x, y), radius, color, width, cv2.LINE_AA, _SUBPIXEL_BITS)
        if is_shoot:
            left, baseline = (x + radius) >> _SUBPIXEL_BITS, (y - radius) >> _SUBPIXEL_BITS
            (text_width, text_height), margin = self._measure_text(str(track)), round(2 * self._line_width)
            cv2.rectangle(
                canvas,
                (left - margin, baseline - text_height - margin),
                (left + text_width + margin, baseline + margin),
                color,
                -1,
            )
            self._draw_text(canvas, str(track), (left, baseline))

    def _draw_timestamp(self, canvas: np.ndarray, frame: int) -> None:
        text = f"frame {frame}"
        if self._analysis.units.has_times:
            text = f"{format_elapsed_time(self._times_s[frame], self._times_s.iloc[-1])}   {text}"
        (width, height), margin = self._measure_text(text), round(6 * self._line_width)
        canvas[: height + 2 * margin, : width + 2 * margin] //= 3
        self._draw_text(canvas, text, (margin, margin + height))

    def _draw_scale_bar(self, canvas: np.ndarray, frame: int) -> None:
        units = self._analysis.units
        # The scale applies to stabilized pixels, so the bar changes with the camera's zoom.
        length_per_px = (units.mm_per_px or 1) * math.sqrt(abs(np.linalg.det(self._camera[frame, :, :2]))) / self._zoom
        length = _round_scale_bar_length(_MAX_SCALE_BAR_FRACTION * self._size[0] * (units.mm_per_px or 1) / self._zoom)
        text, bar_width = f"{length:g} {units.length_unit}", round(length / length_per_px)
        width, height = self._measure_text(text)
        margin, bar_height = round(6 * self._line_width), round(3 * self._line_width)
        bottom = self._size[1] - margin
        canvas[max(bottom - height - bar_height - 2 * margin, 0) :, : max(width, bar_width) + 2 * margin] //= 3
        canvas[bottom - bar_height : bottom, margin : margin + bar_width] = _WHITE
        self._draw_text(canvas, text, (margin, bottom - bar_height - margin))

    def _measure_text(self, text: str) -> tuple[int, int]:
        width, height = cv2.getTextSize(text, _FONT, 0.6 * self._line_width, round(self._line_width))[0]
        return width, height

    def _draw_text(self, canvas: np.ndarray, text: str, corner: tuple[int, int]) -> None:
        cv2.putText(canvas, text, corner, _FONT, 0.6 * self._line_width, _WHITE, round(self._line_width), cv2.LINE_AA)


class _FrameIndex:
    """Looks up a table's track, x_px, y_px and `extra_columns` by frame."""

    def __init__(self, table: pd.DataFrame, *extra_columns: str) -> None:
        self._frames = table.frame.to_numpy()
        self._order = np.argsort(self._frames, kind="stable")
        self._columns = [table[name].to_numpy() for name in ("track", "x_px", "y_px", *extra_columns)]

    def get_rows(self, frame: int) -> np.ndarray:
        """Return the rows of `frame`, (rows, columns), in table order."""
        rows = self._order[slice(*self._frames.searchsorted([frame, frame + 1], sorter=self._order))]
        return np.column_stack([column[rows] for column in self._columns])


def format_elapsed_time(time_s: float, duration_s: float) -> str:
    """Format `time_s` in the two units that suit `duration_s`, so that the format is the same in every frame."""
    if duration_s < 3600:
        return "{} min {:02} s".format(*divmod(round(time_s), 60))
    return "{} h {:02} min".format(*divmod(round(time_s / 60), 60))


def _round_scale_bar_length(length: float) -> float:
    """Round `length` down to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(length))
    return max(step * power for step in (0.5, 1, 2, 5) if step * power <= length)


def write_overlay_video(
    path: Path, frames: Frames, analysis: Analysis, camera: np.ndarray, progress: ProgressCallback | None = None
) -> None:
    """Write an MP4 of the frames that `analysis` covers, with the overlay."""
    renderer = OverlayRenderer(analysis, camera, (frames.width, frames.height), _MAX_SIDE_PX[analysis.kind])
    frame_indices = set(analysis.timeline.frame)
    first, last = min(frame_indices), max(frame_indices)

    def render_frames() -> Generator[np.ndarray]:
        for frame in TolerantFrames(frames).read(first, last + 1):
            if frame.index in frame_indices:
                image = frame.rgb(renderer.long_side)
                yield renderer.render(cv2.flip(image, 0) if frame.index in analysis.turned else image, frame.index)
            if progress:
                progress(frame.index - first + 1, last - first + 1)

    fps = min(math.ceil(len(frame_indices) / _TARGET_DURATION_S), _MAX_FPS)
    write_video(path, prefetch_in_thread(render_frames(), 2), fps, fast=True)
