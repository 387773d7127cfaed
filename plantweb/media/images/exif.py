"""Read an image's orientation and timestamps from its EXIF tags."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from PIL.ExifTags import Base

from plantweb.media.image_transforms import Orientation
from plantweb.media.images.timestamps import parse_capture_time

# The date and time, the fraction of a second, and the UTC offset.
_CAPTURE_TIME_TAGS = Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal
_MODIFICATION_TIME_TAGS = Base.DateTime, Base.SubsecTime, Base.OffsetTime
EXIF_TAGS = (Base.Orientation, *_CAPTURE_TIME_TAGS, *_MODIFICATION_TIME_TAGS)  # all that `parse_exif_tags` uses


class ExifMetadata(NamedTuple):
    """The orientation of an image, when it was captured, and when its file was last saved."""

    orientation: Orientation = Orientation()
    captured_at: datetime | None = None
    modified_at: datetime | None = None
    decoder_orientation: Orientation = Orientation()  # a HEIC file's, which libheif applies itself


def parse_exif_tags(tags: Mapping[int, object]) -> ExifMetadata:
    """Interpret tag values, keyed by tag number. Missing and malformed values are ignored."""
    return ExifMetadata(
        Orientation.from_exif(tags.get(Base.Orientation)),
        _parse_timestamp(*map(tags.get, _CAPTURE_TIME_TAGS)),
        _parse_timestamp(*map(tags.get, _MODIFICATION_TIME_TAGS)),
    )


def _parse_timestamp(*values: object) -> datetime | None:
    date_time, fraction, utc_offset = (str(value or "").strip("\0 ") for value in values)
    if not (timestamp := parse_capture_time(date_time)):
        return None
    if fraction.isdecimal():
        timestamp += timedelta(seconds=float(f"0.{fraction}"))
    with suppress(ValueError):  # the offset keeps a series in order across a daylight saving change
        timestamp = timestamp.replace(tzinfo=datetime.strptime(utc_offset, "%z").tzinfo)
    return timestamp
