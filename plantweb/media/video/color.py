"""Convert a video's Y'CbCr samples, including HDR, to 8-bit RGB."""

from functools import cache

import cv2
import numpy as np

# The luma weights of red and blue, by ITU-T H.273 matrix code.
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
# Also for untagged video, which comes from FFmpeg-based tools that encode with BT.601 at any size.
_BT601_LUMA_WEIGHTS = (0.299, 0.114)
_PQ_TRANSFER, _HLG_TRANSFER = 16, 18  # H.273 transfer codes
_BT2020_PRIMARIES = 9
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])

PAPER_WHITE_NITS = 203  # HDR's reference white
PEAK_NITS = 1000  # HLG's nominal peak, and what phones master PQ for
TONE_MAP_KNEE = 0.25  # of paper white: darker tones are unchanged, brighter ones are compressed
DISPLAY_GAMMA = 2.2
STRIP_PIXELS = 50_000  # converted at a time, so that intermediate arrays stay in the CPU cache


class ColorConverter:
    """The conversion for one set of H.273 color tags. It is pointwise, so a crop converts like the whole frame."""

    def __init__(self, matrix: int, full_range: bool, bits: int, transfer: int, primaries: int) -> None:
        red, blue = _LUMA_WEIGHTS.get(matrix, _BT601_LUMA_WEIGHTS)
        green = 1 - red - blue
        black, luma_span, chroma_span = (0, 255, 255) if full_range else (16, 219, 224)
        ycbcr_to_rgb = np.array(
            [
                [1, 0, 2 * (1 - red)],
                [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
                [1, 2 * (1 - blue), 0],
            ]
        ) * (255 / np.array([luma_span, chroma_span, chroma_span]))
        self._rgb_matrix = np.column_stack([ycbcr_to_rgb, -ycbcr_to_rgb @ [black, 128, 128]])
        self._bit_depth = bits

        signal = np.arange(256) / 255
        self._linear_light_lut = None
        if transfer in (_PQ_TRANSFER, _HLG_TRANSFER):
            self._linear_light_lut = _apply_tone_map(
                _convert_pq_to_nits(signal) if transfer == _PQ_TRANSFER else _convert_hlg_to_nits(signal)
            ).astype(np.float32)
            self._gamut_matrix = (_BT2020_TO_BT709 if primaries == _BT2020_PRIMARIES else np.eye(3)).astype(np.float32)
            self._sqrt_to_gamma_lut = np.rint(255 * signal ** (2 / DISPLAY_GAMMA)).astype(np.uint8)

        levels = np.clip(np.rint((np.arange(256) - black) * 255 / luma_span), 0, 255).astype(np.uint8)
        self._gray_lut = self._convert_hdr_to_sdr(np.repeat(levels, 3).reshape(1, 256, 3))[0, :, 1].copy()

    def to_rgb(self, y: np.ndarray, cb: np.ndarray, cr: np.ndarray) -> np.ndarray:
        """Convert three planes, each (height, width), to uint8 RGB, (height, width, 3)."""
        rgb = np.empty((*y.shape, 3), np.uint8)
        strip_height = max(STRIP_PIXELS // y.shape[1], 1)
        for top in range(0, len(y), strip_height):
            samples = cv2.merge([plane[top : top + strip_height] for plane in (y, cb, cr)])
            rgb[top : top + strip_height] = self._convert_hdr_to_sdr(
                cv2.transform(self._to_8_bits(samples), self._rgb_matrix)
            )
        return rgb

    def to_gray(self, y: np.ndarray) -> np.ndarray:
        """Convert a luma plane, (height, width), to uint8 gray levels."""
        return cv2.LUT(self._to_8_bits(y), self._gray_lut)

    def _to_8_bits(self, samples: np.ndarray) -> np.ndarray:
        return samples if self._bit_depth == 8 else cv2.convertScaleAbs(samples, alpha=2 ** (8 - self._bit_depth))

    def _convert_hdr_to_sdr(self, rgb: np.ndarray) -> np.ndarray:
        if self._linear_light_lut is None:
            return rgb
        light = cv2.transform(cv2.LUT(rgb, self._linear_light_lut), self._gamut_matrix)
        # A square root is far faster than a power, and close enough to the gamma curve for a lookup table to finish.
        np.sqrt(np.maximum(light, 0, out=light), out=light)
        return cv2.LUT(cv2.convertScaleAbs(light, alpha=255), self._sqrt_to_gamma_lut)


# Cached because every frame needs the lookup tables.
get_color_converter = cache(ColorConverter)


def _convert_pq_to_nits(signal: np.ndarray) -> np.ndarray:
    """Apply BT.2100's PQ transfer function."""
    power = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)


def _convert_hlg_to_nits(signal: np.ndarray) -> np.ndarray:
    """Apply BT.2100's HLG transfer function, with the display gamma of 1.2 on each channel."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return PEAK_NITS * scene**1.2


def _apply_tone_map(nits: np.ndarray) -> np.ndarray:
    """Map to linear light from 0 to 1: unchanged up to the knee, then a Reinhard curve that reaches 1 at the peak."""
    light = np.minimum(nits, PEAK_NITS) / PAPER_WHITE_NITS
    excess = np.maximum(light - TONE_MAP_KNEE, 0) / (1 - TONE_MAP_KNEE)
    peak = (PEAK_NITS / PAPER_WHITE_NITS - TONE_MAP_KNEE) / (1 - TONE_MAP_KNEE)
    return np.minimum(light, TONE_MAP_KNEE) + (1 - TONE_MAP_KNEE) * excess * (1 + excess / peak**2) / (1 + excess)
