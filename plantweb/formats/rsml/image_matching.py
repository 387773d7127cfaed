"""Find the image of a series that an RSML file traces."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import numpy as np
from natsort import natsorted

from plantweb.errors import InputError
from plantweb.formats.rsml.reader import RsmlTracing

RSML_SUFFIXES = (".rsml", ".xml")
_MIN_INSIDE_FRACTION = 0.9  # of the points; a tracing may overshoot the image's edge
_MIN_EXTENT_FRACTION = 0.01  # of the image's short side; the points of a smaller tracing are not in pixels


def list_rsml_files(directory: Path) -> list[Path]:
    """Return the RSML files in `directory`, in natural order. Raise InputError if there is none."""
    if files := natsorted(file for file in directory.glob("[!.]*") if file.suffix.lower() in RSML_SUFFIXES):
        return files
    raise InputError(f"{directory} holds no RSML file.")


def match_frame_by_file_name(file_name: str, names: Mapping[int, str]) -> int | None:
    """Return the frame whose file stem prefixes `file_name`: scan7.png for scan7_plant2.rsml, not for scan70.rsml."""
    file_name = file_name.casefold()
    stems = {frame: PurePosixPath(name).stem.casefold() for frame, name in names.items()}
    matching_frames = [
        frame
        for frame, stem in stems.items()
        if file_name.startswith(stem) and not file_name[len(stem) :][:1].isalnum()
    ]
    return max(matching_frames, key=lambda frame: len(stems[frame]), default=None)


def match_frame_by_image_name(image_name: str, names: Mapping[int, str]) -> int | None:
    """Return the frame that `RsmlTracing.image_name` means. It may have another directory, or no suffix."""
    exact_frame = next((frame for frame, name in names.items() if name == image_name), None)
    if exact_frame is not None or not image_name:
        return exact_frame
    return match_frame_by_file_name(image_name.replace("\\", "/").rpartition("/")[2], names)


def find_traced_frame(tracing: RsmlTracing, file_name: str, names: Mapping[int, str]) -> int | None:
    """Return the frame that the file is named after, or else the one that it names, or None."""
    frame = match_frame_by_file_name(file_name, names)
    return match_frame_by_image_name(tracing.image_name, names) if frame is None else frame


def check_tracing_fits_image(tracing: RsmlTracing, file_name: str, size: tuple[int, int]) -> None:
    """Raise InputError unless `tracing` has a root, and its points are plausibly pixels of an image of `size`."""
    if not any(np.diff(root.points, axis=0).any() for root in tracing.roots):
        raise InputError(f"{file_name} holds no root with a length, so check that it is the right file.")
    points = np.concatenate([root.points for root in tracing.roots])
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    inside_fraction = ((points >= -0.5) & (points <= size)).all(axis=1).mean()
    if inside_fraction < _MIN_INSIDE_FRACTION or max(right, bottom) < _MIN_EXTENT_FRACTION * min(size):
        raise InputError(
            f"The roots of {file_name} span {left:.0f},{top:.0f} to {right:.0f},{bottom:.0f}, which does not fit the "
            f"{size[0]} x {size[1]} px image. Choose a tracing of this image, with its points in pixels."
        )
