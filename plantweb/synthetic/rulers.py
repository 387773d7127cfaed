"""Draw rulers with a known scale, for tests of the automatic scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

_TEXTURE_PX_PER_TICK = 24


@dataclass(frozen=True)
class RulerStyle:
    """A ruler's print. Lengths are in tick spacings, and the defaults are those of a millimeter ruler."""

    tick_count: int = 40
    # Each tick has the greatest length whose key divides its number.
    tick_lengths: Mapping[int, float] = field(default_factory=lambda: {1: 3.0, 5: 4.2, 10: 5.5})
    tick_width: float = 0.25
    first_tick: int = 0
    ticks_per_numeral: int | None = 10
    ink_level: int = 30
    body_level: int = 225


def draw_ruler(
    image: np.ndarray, style: RulerStyle, center: tuple[float, float], spacing_px: float, angle_deg: float = 0
) -> np.ndarray:
    """Return a copy of the gray `image` with a ruler whose ticks are `spacing_px` apart."""
    unit_px, max_length = _TEXTURE_PX_PER_TICK, max(style.tick_lengths.values())
    texture = np.full((round((max_length + 7) * unit_px), (style.tick_count + 3) * unit_px), style.body_level, np.uint8)
    half_width_px = round(style.tick_width * unit_px / 2)
    for index in range(style.tick_count):
        number, x = style.first_tick + index, (index + 2) * unit_px
        length = max(length for divisor, length in style.tick_lengths.items() if number % divisor == 0)
        texture[: round(length * unit_px), x - half_width_px : x + half_width_px] = style.ink_level
        if style.ticks_per_numeral and number % style.ticks_per_numeral == 0:
            text, origin = str(number // style.ticks_per_numeral), (x - unit_px, round((max_length + 3.5) * unit_px))
            cv2.putText(texture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 3, (style.ink_level,), 8)
    scale = spacing_px / unit_px
    layers = cv2.GaussianBlur(
        np.dstack([texture, np.full_like(texture, 255)]), (0, 0), 0.35 / scale
    )  # against aliasing
    texture_center = texture.shape[1] / 2, texture.shape[0] / 2
    transform = cv2.getRotationMatrix2D(texture_center, angle_deg, scale)
    transform[:, 2] += np.subtract(center, texture_center)
    ruler, opacity = cv2.split(cv2.warpAffine(layers, transform, image.shape[::-1]))
    return (ruler + image * (1 - opacity / 255)).clip(0, 255).astype(np.uint8)
