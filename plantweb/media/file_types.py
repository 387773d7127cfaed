"""Detect a file's format from its first bytes. Suffixes are often wrong, such as a HEIC image saved as .jpg."""

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".gif", ".wmv", ".asf", ".flv"),
    *(".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".vob", ".mod"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".heic", ".heif", ".bmp", ".webp")
VIDEO_FORMATS_TEXT = "MP4, MOV, MKV, WebM, AVI, MTS, MPEG, WMV, FLV, GIF, or raw H.264, HEVC or MJPEG"
IMAGE_FORMATS_TEXT = "JPEG, PNG, TIFF, HEIC, BMP or WebP"
SIGNATURE_BYTES = 18
_BMP_HEADER_SIZES = tuple(size.to_bytes(4, "little") for size in (12, 40, 52, 56, 64, 108, 124))
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"pnot")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"mif1")


def detect_image_format(header: bytes) -> str | None:
    """Return "jpeg", "png", "tiff", "heic", "bmp", "webp" or None for a file's first `SIGNATURE_BYTES` bytes."""
    if header.startswith(b"\xff\xd8\xff"):
        return "jpeg"
    if header.startswith(b"\x89PNG"):
        return "png"
    if header.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return "tiff"
    if header[4:8] == b"ftyp" and header[8:12] in _HEIC_BRANDS:
        return "heic"
    if header.startswith(b"BM") and header[14:18] in _BMP_HEADER_SIZES:
        return "bmp"
    if header.startswith(b"RIFF") and header[8:12] == b"WEBP":
        return "webp"
    return None


def detect_video_format(header: bytes) -> str | None:
    """Return FFmpeg's name for the container format that has this signature, or None."""
    if header[4:8] in _MP4_FIRST_BOXES and header[8:12] != b"avif":
        return "mov"
    if header.startswith(b"\x1a\x45\xdf\xa3"):
        return "matroska"
    if header.startswith(b"RIFF") and header[8:11] == b"AVI":
        return "avi"
    if header.startswith(b"GIF8"):
        return "gif"
    if header.startswith(b"\0\0\x01\xba"):
        return "mpeg"
    if header.startswith(b"\x30\x26\xb2\x75\x8e\x66\xcf\x11"):
        return "asf"
    if header.startswith(b"FLV\x01"):
        return "flv"
    return None


def has_zip_signature(header: bytes) -> bool:
    """Return whether `header` starts a ZIP file, which may be empty."""
    return header.startswith((b"PK\x03\x04", b"PK\x05\x06"))
