"""Track confidence from the three cues of Alabart's section 4.3. The thesis gives no formula."""

import numpy as np

CROWDING_PENALTY = 0.25  # the confidence lost when the root system has the most tips
RELIABLE_TRACK_SCANS = 5  # a main root with this many detections has most of its confidence
LONG_LATERAL_PENALTY = 0.2  # for a lateral tracked through the whole series, which is most exposed to identity swaps
UNAMBIGUOUS_MARGIN = 0.3  # a link with this margin over the second best has no penalty
AMBIGUITY_PENALTY = 0.6  # for a link with no margin
TRACK_PENALTY_FRACTION = 0.3  # of that penalty applies to the whole track, from its smallest margin


def compute_time_confidence(tip_counts: np.ndarray) -> np.ndarray:
    """Return each scan's confidence. Errors increase as roots crowd, so the running maximum tip count measures time."""
    max_tip_counts = np.maximum.accumulate(tip_counts)
    return 1 - CROWDING_PENALTY * (max_tip_counts - max_tip_counts.min()) / max(1, max_tip_counts.max())


def compute_length_confidence(detection_count: int, scan_count: int, is_lateral: bool) -> float:
    """Return a track's confidence: higher for long main roots and for short laterals, unless very short."""
    if is_lateral:
        return (1 - LONG_LATERAL_PENALTY * detection_count / scan_count) * min(
            1.0, (detection_count + 1) / (min(scan_count, RELIABLE_TRACK_SCANS) + 1)
        )
    return min(1.0, detection_count / min(scan_count, 2 * RELIABLE_TRACK_SCANS)) ** 0.5


def compute_ambiguity_confidence(margins: np.ndarray) -> np.ndarray:
    """Return each link's confidence from its own margin and the track's minimum margin (the thesis's d*)."""
    ambiguity = 1 - np.minimum(margins / UNAMBIGUOUS_MARGIN, 1)
    return 1 - AMBIGUITY_PENALTY * ((1 - TRACK_PENALTY_FRACTION) * ambiguity + TRACK_PENALTY_FRACTION * ambiguity.max())
