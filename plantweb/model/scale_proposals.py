"""The scales that a recording's images and files suggest. None of them is used until the user selects it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from plantweb.errors import InputError
from plantweb.model.calibration import MM_PER_INCH, Ruler
from plantweb.model.tracks import Point

if TYPE_CHECKING:  # `plantweb --help` loads this module, and must not import NumPy
    from plantweb.model.recording import Setup

DishShape = Literal["round", "square"]

AUTOMATIC_SCALE = "auto"  # in place of a number of millimeters per pixel
STANDARD_DISH_WIDTHS_MM: dict[DishShape, tuple[int, ...]] = {
    "round": (35, 60, 90, 100, 140, 150),
    "square": (100, 120, 245),
}
# Above the error of reading ticks or of marking two of them, and below that of miscounting one tick in ten.
MAX_SCALE_DISAGREEMENT = 0.05
# Cameras and image editors write up to this resolution into photos that were never scanned.
_MAX_PLACEHOLDER_DPI = 360


@dataclass(frozen=True)
class StatedResolution:
    """The scale in an image file's metadata."""

    mm_per_px: float
    origin: Literal["scanner", "imagej"]

    @property
    def dpi(self) -> float:
        """The scale in pixels per inch."""
        return MM_PER_INCH / self.mm_per_px

    @property
    def is_unambiguous(self) -> bool:
        """Whether the value is unlikely to be an image editor's default."""
        return self.origin == "imagej" or round(self.dpi) > _MAX_PLACEHOLDER_DPI

    @property
    def description(self) -> str:
        """A noun phrase for users, with the value."""
        if self.origin == "imagej":
            return f"the file's ImageJ scale of {1 / self.mm_per_px:.4g} px per mm"
        return f"the file's resolution of {self.dpi:,.0f} dpi"


@dataclass(frozen=True)
class Dish:
    """An outline that may be a Petri dish, whose width only the user knows."""

    shape: DishShape
    ends: tuple[Point, Point]  # opposite points of the outer rim


@dataclass(frozen=True)
class ScaleProposals:
    """What was found in one recording. The field names are stored JSON keys."""

    ruler: Ruler | None = None  # between two of its millimeter ticks
    resolution: StatedResolution | None = None
    dish: Dish | None = None

    @property
    def automatic_mm_per_px(self) -> float | None:
        """The scale that is safe to use unconfirmed: the ruler's, or else an unambiguous stated one."""
        if self.ruler:
            return self.ruler.mm_per_px
        return self.resolution.mm_per_px if self.resolution and self.resolution.is_unambiguous else None

    def apply_automatic_scale(self, setup: Setup) -> Setup:
        """Return `setup` with the scale `automatic_mm_per_px`. Raise InputError if there is none."""
        if not self.automatic_mm_per_px:
            raise InputError(self._describe_missing_scale())
        return replace(setup, calibration=replace(setup.calibration, mm_per_px=self.automatic_mm_per_px))

    def describe_disagreement(self, mm_per_px: float | None) -> str | None:
        """Return a warning if `mm_per_px` differs from the scale of the ruler's ticks."""
        if not (mm_per_px and self.ruler and (tick_mm_per_px := self.ruler.mm_per_px)):
            return None
        ratio = mm_per_px / tick_mm_per_px
        if abs(ratio - 1) <= MAX_SCALE_DISAGREEMENT:
            return None
        amount = f"{ratio:.1f} times" if ratio >= 2 else f"{abs(ratio - 1):.0%}"
        return (
            f"The scale in use, {mm_per_px:.3g} mm per pixel, disagrees with the ruler's ticks, which give "
            f"{tick_mm_per_px:.3g}. If those are millimetres, every length is {amount} too "
            f"{'long' if ratio > 1 else 'short'}."
        )

    def describe_scale(self, mm_per_px: float | None, *, is_automatic: bool) -> str | None:
        """Return what a command reports about the scale in use, `mm_per_px`, or None if it needs no comment."""
        return self._describe_automatic_scale() if is_automatic else self.describe_disagreement(mm_per_px)

    def _describe_automatic_scale(self) -> str:
        """Return what `automatic_mm_per_px` is taken from."""
        if self.ruler:
            start, end = self.ruler.ends
            return (
                f"The scale is {self.ruler.mm_per_px:.4g} mm per pixel, from {self.ruler.length_mm:g} mm of the ruler "
                f"between {start.x:.0f},{start.y:.0f} and {end.x:.0f},{end.y:.0f}."
            )
        assert self.resolution
        return f"The scale is {self.resolution.mm_per_px:.4g} mm per pixel, from {self.resolution.description}."

    def _describe_missing_scale(self) -> str:
        sentences = [
            "No scale was found, because the image shows no single readable millimetre ruler: "
            "give --mm-per-px as a number, or leave it out to measure in pixels."
        ]
        if self.resolution:
            sentences.append(
                f"If {self.resolution.description} is a scanner's, give --mm-per-px {self.resolution.mm_per_px:.5g}."
            )
        if self.dish:
            scales = (
                f"{Ruler(self.dish.ends, width_mm).mm_per_px:.3g} for {width_mm} mm"
                for width_mm in STANDARD_DISH_WIDTHS_MM[self.dish.shape]
            )
            sentences.append(f"If the {self.dish.shape} outline is a dish, give --mm-per-px {', '.join(scales)}.")
        return " ".join(sentences)
