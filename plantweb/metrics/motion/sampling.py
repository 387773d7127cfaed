"""Check that the frames are frequent enough for the tip's movement."""

import numpy as np

from plantweb.metrics.smoothing import SmoothedSeries
from plantweb.metrics.splines import estimate_time_step
from plantweb.model.findings import Finding

# From this time step, a plant can make a whole movement between two frames, so no step is too abrupt for it.
SPARSE_TIME_STEP_S = 2 * 3600
# Circumnutation is seldom faster than this, so an alias of a shorter period is not considered.
_MIN_PLAUSIBLE_PERIOD_S = 3600
# A period in this range is the daily rhythm, which is far likelier than an alias that happens to match it.
_CIRCADIAN_PERIODS_S = 20 * 3600, 28 * 3600
# The second differences of a sine are this many times its first differences at 6.5 frames a cycle.
_MAX_TURN_RATIO = 0.93
# A smaller second difference may be jitter.
_MIN_TURN_PX = 3

UNDERSAMPLED_FINDING = Finding(
    "sampling",
    "The movement is undersampled: the frames are too far apart to show all of it, "
    "so path, speed and swing may be too low.",
)
SPARSE_FINDING = Finding(
    "sampling",
    "A sway of a few hours is undersampled at this interval, so path and speed cover only slower movement.",
    "info",
)


def is_undersampled(series: SmoothedSeries) -> bool:
    """Return whether the smoothed tip changes its velocity so much from frame to frame that it cuts corners."""
    if len(series.times) < 4 or series.smoother.wavelength > 6 * estimate_time_step(series.times):
        return False
    points = series.evaluate(series.times)
    steps = np.diff(points, axis=0) * (estimate_time_step(series.times) / np.diff(series.times))[:, None]
    step_size, turn_size = (np.hypot(*values.T).mean() for values in (steps, np.diff(steps, axis=0)))
    return bool(turn_size > max(_MAX_TURN_RATIO * step_size, _MIN_TURN_PX))


def is_circadian(period_s: float) -> bool:
    """Return whether `period_s` is about a day."""
    return _CIRCADIAN_PERIODS_S[0] <= period_s <= _CIRCADIAN_PERIODS_S[1]


def may_be_alias(period_s: float, time_step_s: float) -> bool:
    """Return whether a plausible faster rhythm would give the same points as one of `period_s`."""
    return not is_circadian(period_s) and 1 / (1 / time_step_s - 1 / period_s) > _MIN_PLAUSIBLE_PERIOD_S * 1.001


def covers_slowest_rhythm(duration_s: float) -> bool:
    """Return whether `duration_s` holds two circadian cycles, so that it is not too short for any period."""
    return duration_s >= 2 * _CIRCADIAN_PERIODS_S[1]
