"""Settings and result of the U-Net tracker of Mao et al. (2023). Pixels are those of a frame 640 px long."""

from dataclasses import dataclass, fields
from numbers import Real

from plantweb.errors import InputError
from plantweb.model.tracks import Tracking

PAPER_LONG_SIDE_PX = 640
APEX_BOX_PX = 33  # the side of the square that labels an apex
SEARCH_RANGES_PX = 50, 100, 200  # the values of R1 that the speed test chooses from
MAX_UNET_WIDTH = 128  # channels; four times the authors' value

# By field: its name in error messages, its minimum and its maximum.
_SETTING_RANGES = {
    "search_px": ("search range", 16, PAPER_LONG_SIDE_PX),
    "threshold": ("threshold", 0.01, 0.99),
    "jump_px": ("largest jump", 2, PAPER_LONG_SIDE_PX),
    "spread_px": ("largest spread", 1, PAPER_LONG_SIDE_PX),
    "suspicion": ("suspicion that starts an update", 0.01, 1),
    "calm": ("share of the suspicion that ends an update", 0.01, 1),
    "update_limit_s": ("time limit of an update, in seconds,", 0.01, 600),
    "every": ("number of frames per look by the network", 1, 1000),
}


@dataclass(frozen=True)
class UnetSettings:
    """The tracker's parameters, with the paper's symbols and default values."""

    search_px: float | None = None  # R1: half-width of the search window; None lets the speed test choose it
    threshold: float = 0.75  # Tm: the minimum probability of a candidate pixel
    jump_px: float = 30  # R2: candidates further from the last position are outliers
    spread_px: float | None = None  # R3: so are those further from the candidates' median; None is half of R2
    update: bool = True  # whether Model Update may run
    suspicion: float = 0.95  # Ts: Model Update starts above this
    calm: float = 0.6  # c: and ends below this fraction of Ts
    update_limit_s: float = 3  # or after this timeout
    colour_filter: bool = False  # pass only green and white pixels to the network
    every: int = 1  # the network runs on one frame in this many, and KLT tracks the others

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _SETTING_RANGES and value is not field.default:
                description, minimum, maximum = _SETTING_RANGES[field.name]
                if not (isinstance(value, Real) and minimum <= float(value) <= maximum):
                    raise InputError(f"The {description} must be from {minimum:g} to {maximum:g}, not {value}.")


@dataclass(frozen=True, kw_only=True)
class UnetTracking(Tracking):
    """A tracking result with the U-Net tracker's diagnostics."""

    search_px: float  # the R1 that was used
    model_updates: tuple[int, ...]  # how often Model Update ran, for each track

    def describe_model_updates(self) -> str:
        """Return a sentence with the number of Model Updates of each shoot."""
        counts = (f"{count:,} for shoot {track}" for track, count in enumerate(self.model_updates, 1))
        return f"Model Updates: {', '.join(counts)}."
