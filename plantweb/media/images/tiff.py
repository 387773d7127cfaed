"""List and decode the pages of a TIFF file with tifffile.

Only pages are read, never tifffile's series, which open the other files that OME metadata names.
"""

import io
import logging
import math
import mmap
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any, NamedTuple, cast

import cv2
import imagecodecs
import numpy as np
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from plantweb.limits import get_limits
from plantweb.media.image_transforms import ImageSize, Orientation
from plantweb.media.images.exif import EXIF_TAGS, ExifMetadata, parse_exif_tags
from plantweb.media.images.jpeg_header import read_header
from plantweb.media.images.sources import ImageSource
from plantweb.media.images.tiff_axes import parse_imagej_description
from plantweb.workers.heartbeat import emit_heartbeat

_MAX_SAMPLES_PER_PIXEL = 4
_MAX_TILE_SAMPLES = 2**30  # a tile may be larger than its page, so the pixel limit does not bound it
_READ_BUFFER_BYTES = 16 << 20  # compressed data held at a time
# Other codecs' streams declare their own image size, which tifffile does not check. Those are left to libtiff.
_SUPPORTED_COMPRESSIONS = frozenset(
    COMPRESSION[name]
    for name in (
        *("NONE", "LZW", "PACKBITS", "DEFLATE", "ADOBE_DEFLATE", "ZSTD", "LZMA"),
        *("JPEG", "CCITTRLE", "CCITTFAX3", "CCITTFAX4"),
    )
)

# tifffile logs each defect that it tolerates, once per page. The defects that matter raise here instead.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class TiffPageInfo(NamedTuple):
    """The metadata of one page, and what `decode_tiff_page` needs to find it."""

    page_index: int
    stored_size: ImageSize
    stored_bytes: int
    exif: ExifMetadata
    file_header: bytes  # the file's header, changed to point at this page
    is_min_white: bool = False  # samples of over 8 bits are inverted only after scaling, which finds their white level
    samples_per_pixel: int = 1
    description: str = ""  # only for the first page
    data_shift: int = 0  # from the page's pixels to this plane's, in an ImageJ stack that lists only its first page
    # For a frame of a stack with named axes:
    planes: tuple[tuple[TiffPageInfo, ...], ...] = ()  # by channel and Z slice; empty if this page is the only one
    elapsed_s: float | None = None
    note: str = ""


class _PageView:
    """A TIFF file with a substitute header, so that any page can be opened as the first.

    Reaching page n otherwise takes n steps, and parses the first page, which may hold metadata for every page.
    """

    def __init__(self, file: IO[bytes], file_header: bytes) -> None:
        self._file, self._file_header = file, file_header

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        """Read from the file, with the substitute header in place of its own."""
        offset, data = self._file.tell(), self._file.read(size)
        overlap = self._file_header[offset : offset + len(data)]
        return overlap + data[len(overlap) :] if overlap else data


def iter_tiff_pages(source: ImageSource) -> Iterator[TiffPageInfo]:
    """Yield each page that is not a thumbnail, without decoding pixels."""
    with source.open_seekable() as file, _open_tiff(file) as tiff:
        limits = get_limits()
        with suppress(IndexError):  # unlike len(), indexing stops at the limit
            tiff.pages[limits.frames]
            raise limits.make_error("frames", source.name, "save fewer pages in it")
        tiff.filehandle.seek(0)
        signature = tiff.filehandle.read(tiff.tiff.offsetsize)  # as long as the offset that follows it
        page_offsets = set()
        for page_index in range(len(tiff.pages)):
            emit_heartbeat()
            page = tiff.pages[page_index].aspage()
            page_offsets.add(page.offset)
            if page.is_reduced:
                continue
            info = TiffPageInfo(
                page_index,
                (int(page.imagewidth), int(page.imagelength)),
                min(sum(page.databytecounts), source.size_bytes),
                parse_exif_tags(_get_tag_values(page, EXIF_TAGS)),
                signature + struct.pack(tiff.tiff.offsetformat, page.offset),
                page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample > 8,
                page.samplesperpixel,
                "" if page_index else page.description,
            )
            yield info
            if len(tiff.pages) == 1:
                yield from _iter_unlisted_planes(page, info, source)
        # tifffile ends the list at an unreadable page, so a truncated stack would look like a shorter one.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        (next_offset,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
        if next_offset and next_offset not in page_offsets:
            raise ValueError(f"no TIFF page at offset {next_offset}")


def _iter_unlisted_planes(page: TiffPage, info: TiffPageInfo, source: ImageSource) -> Iterator[TiffPageInfo]:
    """Yield the planes after the first. Above 4 GB, ImageJ lists only that one, and stores the rest behind it."""
    count_text = parse_imagej_description(page.description).get("images", "")
    if not count_text.isdecimal() or (plane_count := int(count_text)) <= 1:
        return
    get_limits().check("frames", plane_count, source.name, "save fewer pages in it")
    if not page.is_contiguous or page.dataoffsets[0] + plane_count * page.nbytes > source.size_bytes:
        raise ValueError(f"the file does not hold {plane_count} planes of {page.nbytes} bytes")
    for index in range(1, plane_count):
        yield info._replace(page_index=index, description="", data_shift=index * page.nbytes)


def decode_tiff_page(source: ImageSource, info: TiffPageInfo) -> np.ndarray:
    """Return a page in its stored orientation: uint8, uint16 or float32, (height, width) or (height, width, 3) BGR."""
    with source.open_seekable() as file, _open_tiff(cast("IO[bytes]", _PageView(file, info.file_header))) as tiff:
        page = tiff.pages.first
        if info.data_shift:
            page.dataoffsets = tuple(offset + info.data_shift for offset in page.dataoffsets)
        _validate_segments(page)
        if not _is_supported_by_tifffile(page):
            return _decode_with_libtiff(source.read_bytes(), info.page_index, info.exif.orientation)
        if page.compression == COMPRESSION.JPEG:
            _validate_jpeg_sizes(page)
        # One thread, because the image sequence already decodes several pages in parallel.
        samples = page.asarray(squeeze=False, maxworkers=1, buffersize=_READ_BUFFER_BYTES)[:, 0]
        if samples.dtype == np.bool_:
            samples = samples.astype(np.uint8)
        elif samples.dtype not in (np.uint8, np.uint16):
            samples = (np.abs(samples) if samples.dtype.kind == "c" else samples).astype(np.float32, copy=False)
        return _convert_samples(cv2.merge(list(samples)) if len(samples) > 1 else samples[0], page)


def _open_tiff(file: IO[bytes]) -> TiffFile:
    # These formats make tifffile load, or invent, all pages on opening.
    return TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)


def read_tiff_tags(file: IO[bytes], tags: Iterable[Base]) -> dict[int, Any]:
    """Return the value of each of `tags` on the first page of `file`, or None if it is absent."""
    with _open_tiff(file) as tiff:
        return _get_tag_values(tiff.pages.first, tags)


def _get_tag_values(page: TiffPage, tags: Iterable[Base]) -> dict[int, Any]:
    exif_tags = page.tags.valueof("ExifTag")  # keyed by name; None if malformed
    if not isinstance(exif_tags, dict):
        exif_tags = {}
    return {tag: exif_tags.get(tag.name, page.tags.valueof(tag.value)) for tag in tags}


def _validate_segments(page: TiffPage) -> None:
    """Raise ValueError if a strip or tile is missing, which tifffile would fill with black, or is too large."""
    if page.samplesperpixel > _MAX_SAMPLES_PER_PIXEL or math.prod(page.chunks) > _MAX_TILE_SAMPLES:
        raise ValueError(f"TIFF segments of shape {page.chunks} with {page.samplesperpixel} samples per pixel")
    if page.is_contiguous and len(page.dataoffsets) >= math.prod(page.chunked):
        return  # read in one piece, whatever the byte counts say; a short read raises
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(segments) < math.prod(page.chunked):
        raise ValueError(f"only {len(segments)} TIFF segments of {math.prod(page.chunked)}")
    for offset, byte_count in segments:
        if not 0 < offset < offset + byte_count <= page.parent.filehandle.size:
            raise ValueError(f"no TIFF segment of {byte_count} bytes at offset {offset}")


def _validate_jpeg_sizes(page: TiffPage) -> None:
    """Raise ValueError if a JPEG segment declares a size past the pixel limit, which its decoder would allocate."""
    file, max_pixels = page.parent.filehandle, get_limits().pixels
    for offset, byte_count in zip(page.dataoffsets, page.databytecounts, strict=True):
        file.seek(offset)
        if math.prod(size := read_header(io.BytesIO(file.read(byte_count))).size) > max_pixels:
            raise ValueError(f"the JPEG segment at offset {offset} declares a size of {size}")


def _is_supported_by_tifffile(page: TiffPage) -> bool:
    """Return whether tifffile decodes `page` to samples that `_convert_samples` can interpret."""
    if page.compression not in _SUPPORTED_COMPRESSIONS or page.imagedepth != 1:
        return False
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.MINISWHITE | PHOTOMETRIC.PALETTE:
            return True
        case PHOTOMETRIC.RGB:
            return page.samplesperpixel >= 3 and page.bitspersample >= 8
        case PHOTOMETRIC.SEPARATED:
            return page.samplesperpixel == 4 and page.bitspersample >= 8
        case PHOTOMETRIC.YCBCR:  # the JPEG decoder converts it to RGB
            return page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    return False


def _decode_with_libtiff(data: bytes | mmap.mmap, page_index: int, orientation: Orientation) -> np.ndarray:
    """Decode a rare encoding, such as CIELAB or uncompressed YCbCr, to 8-bit BGR."""
    image = cv2.cvtColor(imagecodecs.tiff_decode(data, page_index, asrgb=True), cv2.COLOR_RGBA2BGR)
    # libtiff applies the orientation's flips but not its transposition. Undo them, since the caller applies both.
    return replace(orientation, transpose=False).apply(image)


def _convert_samples(samples: np.ndarray, page: TiffPage) -> np.ndarray:
    """Convert (height, width, samples per pixel) stored values to gray or BGR, as libtiff does."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        if not isinstance(colormap := page.colormap, np.ndarray) or colormap.ndim != 2:
            raise ValueError("the TIFF color map is missing or malformed")
        # The standard requires 16-bit entries, but some writers store 8-bit ones.
        palette = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8)
        return palette[::-1].T.take(samples[..., 0], axis=0)
    if page.bitspersample < 8 and samples.dtype == np.uint8:
        samples = samples * np.uint8(255 // (2**page.bitspersample - 1))
    elif 8 < page.bitspersample < 16 and samples.dtype == np.uint16:
        samples = samples << (16 - page.bitspersample)
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE if samples.dtype == np.uint8:
            return ~samples[..., 0]
        # Wider samples are inverted by `LevelScaler`, which finds their white level.
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.MINISWHITE:
            return np.ascontiguousarray(samples[..., 0])
        case PHOTOMETRIC.SEPARATED:
            bgr = np.multiply(~samples[..., 2::-1], ~samples[..., 3:], dtype=np.uint32)
            return (bgr // np.iinfo(samples.dtype).max).astype(samples.dtype)
    if samples.dtype == np.uint8 and page.extrasamples == (EXTRASAMPLE.UNASSALPHA,):
        samples = cv2.cvtColor(samples, cv2.COLOR_RGBA2mRGBA)  # transparent pixels become black
    return cv2.cvtColor(samples, cv2.COLOR_RGB2BGR)
