"""Read the header of an image file, and decode its pixels.

JPEG, PNG, BMP and WebP are decoded by OpenCV, which preserves 16 bits and rejects a truncated JPEG.
"""

import io
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

import cv2
import numpy as np
from PIL import BmpImagePlugin, Image, PngImagePlugin
from PIL.ExifTags import IFD
lazy import pillow_heif

from plantweb.errors import InputError
from plantweb.limits import LimitError, get_limits
from plantweb.media.file_types import IMAGE_FORMATS_TEXT, SIGNATURE_BYTES, detect_image_format
from plantweb.media.image_transforms import ImageSize, Orientation
from plantweb.media.images.exif import ExifMetadata, parse_exif_tags
from plantweb.media.images.jpeg_header import read_header
from plantweb.media.images.sources import ImageSource
from plantweb.media.images.webp_header import read_webp_header
from plantweb.workers.heartbeat import emit_heartbeat
lazy from plantweb.media.images.tiff_stack import decode_tiff_frame, list_tiff_frames

if TYPE_CHECKING:  # @dataclass evaluates annotations, which would resolve a lazy import
    from plantweb.media.images.tiff import TiffPageInfo

# OpenCV's maximums, which apply to every format whatever the limits are set to.
DECODER_MAX_PIXELS, DECODER_MAX_SIDE_PX, DECODER_MAX_BYTES = 2**30, 1_000_000, 2**31 - 1
# What Pillow, pillow-heif, tifffile, imagecodecs and OpenCV raise on a malformed file.
MALFORMED_FILE_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    TypeError,
    LookupError,
    ArithmeticError,
    RuntimeError,
    struct.error,
    cv2.error,
)
_JPEG_REDUCTION_FLAGS = {  # combined with IMREAD_ANYCOLOR, these preserve color
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_OPENCV_READ_FLAGS = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_END_MARKERS = {"jpeg": b"\xff\xd9", "png": b"IEND\xaeB`\x82"}
_MAX_PNG_CHUNK_BYTES = 7_999_000  # OpenCV rejects a file with a longer chunk before its pixel data

# Pillow rejects a PNG whose color profile or text decompresses to over 1 MB, as a scanner's or an editor's may.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 16 << 20)


@dataclass(frozen=True)
class ImagePage:
    """One image: a file of one image, or a frame of a TIFF."""

    source: ImageSource
    format: str
    size: ImageSize  # upright
    exif: ExifMetadata  # its orientation is applied after decoding
    tiff_page: TiffPageInfo | None = None
    error_message: str = ""  # why it cannot be decoded, if its header already shows that

    @property
    def name(self) -> str:
        """The file name, with the page number after a TIFF's first page."""
        page_index = self.tiff_page.page_index if self.tiff_page else 0
        return f"{self.source.name} (page {page_index + 1})" if page_index else self.source.name

    @property
    def elapsed_s(self) -> float | None:
        """The time since the first frame of its ImageJ or OME stack, if the file states it."""
        return self.tiff_page.elapsed_s if self.tiff_page else None

    @property
    def note(self) -> str:
        """How the axes of its stack were read, as text for users. Empty if there is nothing to report."""
        return self.tiff_page.note if self.tiff_page else ""

    def select_reduction(self, size: ImageSize) -> int:
        """Return the largest factor by which the decoder can downscale the image and still cover `size`."""
        if self.format != "jpeg":
            return 1
        # A factor that leaves a remainder would shift the image by a fraction of a pixel.
        width, height = self.size
        return max(
            factor
            for factor in _JPEG_REDUCTION_FLAGS
            if width % factor == height % factor == 0 and width // factor >= size[0]
        )

    def decode(self, reduction: int = 1) -> np.ndarray:
        """Return the upright image, downscaled by `reduction`: uint8, uint16 or float32, gray or BGR.

        BGR is left to the caller to convert, since it may need only a region.
        """
        if self.error_message:
            raise InputError(self.error_message)
        emit_heartbeat()
        with _translate_decoder_errors(self.name):
            if self.tiff_page:
                image = decode_tiff_frame(self.source, self.tiff_page)
            elif self.format == "heic":
                image = _decode_heic(self.source.read_bytes())
            else:
                image = _decode_with_opencv(self.source.read_bytes(), self.format, reduction)
        image = self.exif.orientation.apply(image)
        if (image.shape[1] * reduction, image.shape[0] * reduction) != self.size:
            raise _make_damaged_error(self.name)
        return image


def read_image_pages(source: ImageSource, *, raw_pages: bool = False) -> list[ImagePage]:
    """Return the images in a file, and check them against the limits, without decoding pixels.

    With `raw_pages`, each page of a TIFF stack is an image, whatever its axes.
    """
    emit_heartbeat()
    get_limits().check("file_bytes", source.size_bytes, source.name, "split it")
    with source.open() as file:
        signature = file.read(SIGNATURE_BYTES)
        if not signature:
            raise InputError(f"{source.name} is empty: copy it again, or remove it.")
        if not (image_format := detect_image_format(signature)):
            raise InputError(f"{source.name} is not a {IMAGE_FORMATS_TEXT} photo: remove it, or save it as one.")
        file.seek(0)
        with _translate_decoder_errors(source.name):
            if image_format == "tiff":
                pages = _read_tiff_pages(source, raw_pages)
            else:
                pages = [_read_page(source, image_format, file)]
            # Reaching the end of a ZIP member means decompressing it, so there truncation is detected on decoding.
            is_complete = source.extractor is not None or _has_end_marker(image_format, file)
    if not is_complete or not pages:
        raise _make_damaged_error(source.name)
    return pages


def _read_tiff_pages(source: ImageSource, raw_pages: bool) -> list[ImagePage]:
    pages = []
    for info in list_tiff_frames(source, raw_pages=raw_pages):
        page = ImagePage(source, "tiff", info.exif.orientation.transform_size(info.stored_size), info.exif, info)
        _check_image_size(page)
        _check_byte_count(page.name, info.stored_bytes)
        pages.append(page)
    return pages


def _read_page(source: ImageSource, image_format: str, file: IO[bytes]) -> ImagePage:
    _check_byte_count(source.name, source.size_bytes)
    if image_format == "heic":
        heic = pillow_heif.open_heif(file.read(source.size_bytes))
        size, exif = heic.size, _read_exif(heic.info.get("exif"))
        exif = exif._replace(orientation=Orientation(), decoder_orientation=exif.orientation)
    elif image_format == "jpeg":
        header = read_header(file)
        size, exif = header.size, _read_exif(header.exif)
    elif image_format == "webp":
        size, exif_data = read_webp_header(file, source.size_bytes, source.name)
        exif = _read_exif(exif_data)
    elif image_format == "bmp":
        size, exif = BmpImagePlugin.BmpImageFile(file).size, ExifMetadata()
    else:
        png = PngImagePlugin.PngImageFile(file)  # Image.open would apply Pillow's own pixel limit
        size, exif = png.size, _read_exif(png.info.get("exif"))
    page = ImagePage(source, image_format, exif.orientation.transform_size(size), exif)
    _check_image_size(page)
    return page


def _read_exif(data: bytes | None) -> ExifMetadata:
    return parse_exif_tags(load_exif_tags(data))


def load_exif_tags(data: bytes | None) -> dict[int, object]:
    """Return the readable tags of the main and EXIF directories in `data`, by tag number."""
    exif, tags = Image.Exif(), dict[int, object]()
    with suppress(*MALFORMED_FILE_ERRORS):  # the image is usable without EXIF
        exif.load(data or b"")
        tags |= exif
        tags |= exif.get_ifd(IFD.Exif)
    return tags


def _check_image_size(page: ImagePage) -> None:
    width, height = page.size
    get_limits().check("pixels", width * height, f"{page.name}, at {width} x {height} pixels,", "crop or shrink it")
    if width * height > DECODER_MAX_PIXELS or max(page.size) > DECODER_MAX_SIDE_PX:
        raise LimitError(
            f"{page.name} is {width} x {height} pixels, which is more than can be decoded: crop or shrink it."
        )
    if min(page.size) < 1:
        raise _make_damaged_error(page.name)


def _check_byte_count(name: str, byte_count: int) -> None:
    if byte_count > DECODER_MAX_BYTES:
        raise LimitError(f"{name} has an image of over 2 GB, which cannot be decoded: save it with 8 bits, or crop it.")


def _has_end_marker(image_format: str, file: IO[bytes]) -> bool:
    """Return whether the end marker follows the current position. Phones may append more data, such as a video."""
    marker = _END_MARKERS.get(image_format)
    if marker is None:
        return True
    pixel_data_offset = file.tell()
    file.seek(-len(marker), io.SEEK_END)
    if file.read() == marker:
        return True
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(marker, pixel_data_offset) >= 0


def _decode_with_opencv(data: bytes | mmap.mmap, image_format: str, reduction: int) -> np.ndarray:
    if image_format == "png":
        data = _remove_oversized_png_chunks(data)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), _JPEG_REDUCTION_FLAGS[reduction] | _OPENCV_READ_FLAGS)
    if image is None:
        raise ValueError(f"OpenCV cannot decode the {image_format} data")
    return image


def _remove_oversized_png_chunks(png: bytes | mmap.mmap) -> bytes | mmap.mmap:
    """Drop the metadata chunks that OpenCV rejects. Photoshop may store many megabytes of edit history."""
    offset, retained_spans = 8, [slice(0, 8)]
    while png[offset + 4 : offset + 8] not in (b"IDAT", b""):
        start, offset = offset, offset + 12 + int.from_bytes(png[offset : offset + 4])
        if offset - start <= _MAX_PNG_CHUNK_BYTES:
            retained_spans.append(slice(start, offset))
    if sum(span.stop - span.start for span in retained_spans) == offset:
        return png
    return b"".join(png[span] for span in (*retained_spans, slice(offset, None)))


def _decode_heic(data: bytes | mmap.mmap) -> np.ndarray:
    image = pillow_heif.open_heif(bytes(data)).to_pillow()
    return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)


@contextmanager
def _translate_decoder_errors(name: str) -> Iterator[None]:
    """Convert a decoder's exception to an InputError about the image `name`."""
    try:
        yield
    except InputError:
        raise
    except MALFORMED_FILE_ERRORS as error:
        if "Security limit exceeded" in str(error):  # libheif's message
            raise LimitError(f"{name} has more pixels or parts than a HEIC file may: save it as a JPEG.") from error
        raise _make_damaged_error(name) from error


def _make_damaged_error(name: str) -> InputError:
    return InputError(f"{name} is cut short or damaged: copy it again, or remove it.")
