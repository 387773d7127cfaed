"""Select the rows of a track that are reliable observations of the tip."""

import numpy as np

from plantweb.model.tracks import TrackStatus

# A step this many times the 80th percentile of a track's trusted steps is a tracking error.
_JUMP_FACTOR = 4
# A shorter step is never a jump, however stationary the plant is.
MIN_JUMP_PX = 3


def compute_distinct_time_mask(times: np.ndarray) -> np.ndarray:
    """Return a mask of ascending `times` that selects only the first of several frames with the same timestamp."""
    return np.diff(times, prepend=-np.inf) > 0


def compute_valid_mask(times: np.ndarray, positions_px: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the rows that metrics use. `positions_px` is (n, 2), with NaN for a missing tip.

    Lost and interpolated rows are excluded; manual rows never are. A run of doubtful rows is included if the tip
    enters, crosses and leaves it without a jump: excluding all of them would discard many correct rows, and a
    tracker that switches to a leaf does jump. An isolated point that jumps away and back is excluded.
    """
    mask = np.isfinite(positions_px).all(axis=1) & (status != TrackStatus.LOST) & (status != TrackStatus.INTERPOLATED)
    observed_rows = np.flatnonzero(mask)
    if len(observed_rows) < 5:
        return mask
    times, positions_px, status = times[observed_rows], positions_px[observed_rows], status[observed_rows]
    is_doubtful = status == TrackStatus.DOUBTFUL
    steps, intervals = np.hypot(*np.diff(positions_px, axis=0).T), np.diff(times)
    is_trusted = ~(is_doubtful[1:] | is_doubtful[:-1])
    sample = is_trusted if is_trusted.sum() >= 4 else np.ones_like(is_trusted)
    # Jitter produces steps of a typical length, and motion steps of a typical speed; a jump exceeds both.
    typical = np.maximum(np.quantile(steps[sample], 0.8), np.quantile((steps / intervals)[sample], 0.8) * intervals)
    is_jump = steps > np.maximum(_JUMP_FACTOR * typical, MIN_JUMP_PX)
    jump_before, jump_after = np.append(False, is_jump), np.append(is_jump, False)

    run_ids = np.cumsum(np.append(False, is_doubtful[1:] != is_doubtful[:-1]))
    is_outlier = is_doubtful & np.isin(run_ids, run_ids[jump_before | jump_after])
    is_spike = np.hypot(*(positions_px[2:] - positions_px[:-2]).T) < np.minimum(steps[1:], steps[:-1]) / 2
    is_outlier[1:-1] |= (jump_before & jump_after)[1:-1] & is_spike & (status[1:-1] != TrackStatus.MANUAL)
    mask[observed_rows[is_outlier]] = False
    return mask
