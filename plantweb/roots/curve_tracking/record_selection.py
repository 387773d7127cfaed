"""Select a curve's consistent records. A root only grows, so a decrease in length indicates a tracking error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantweb.roots.curve_tracking.state import Curve

WET_FRACTION = 0.3  # of the confirmed tips; if more have droplets, a tip without one is less credible
UNCONFIRMED_WEIGHT = 0.25  # of an observation that is not confirmed, against one that is
MAX_LENGTH_DECREASE = 4.0  # by which a traced length may fall from one observation to a later one
MAX_GROWTH_RATIO = 3.0  # times a curve's typical growth: a greater step is a jump
JUMP_COST = 2.5  # in confirmed observations
MAX_PREDECESSOR_COUNT = 60  # observations
MIN_CONFIRMED_COUNT = 5  # among the records that a history passes over, for them to be a root of their own


def has_droplet_tips(curves: Sequence[Curve]) -> bool:
    wet = [record.wet for curve in curves for record in curve.records.values() if record.is_confirmed]
    return bool(wet) and bool(np.mean(wet) > WET_FRACTION)


def split_record_histories(curve: Curve, scan_times: np.ndarray, wet: bool) -> list[Curve]:
    """Return `curve` with the observations that fit one growing root, and a copy for each further root."""
    left = {number: record for number, record in curve.records.items() if record.is_detected}
    found: list[Curve] = []
    while left:
        numbers, lengths = np.array(list(left)), np.array([record.length for record in left.values()])
        weights = np.array([1 if record.is_confirmed or not wet else UNCONFIRMED_WEIGHT for record in left.values()])
        selected = set(numbers[_find_best_chain(scan_times[numbers], lengths, weights)].tolist())
        if found and sum(left[number].is_confirmed for number in selected) < MIN_CONFIRMED_COUNT:
            break
        records = {
            number: record if number in selected else record.to_undetected()
            for number, record in curve.records.items()
            if not found or min(selected) <= number <= max(selected)
        }
        found.append(replace(curve, records=records))
        left = {number: record for number, record in left.items() if not min(selected) <= number <= max(selected)}
    return found


def _find_best_chain(times: np.ndarray, lengths: np.ndarray, weights: np.ndarray) -> list[int]:
    """Return the indices of the heaviest subsequence whose `lengths` do not decrease and seldom jump."""
    typical = (
        max(0.0, np.quantile(np.diff(lengths) / np.maximum(np.diff(times), 1e-9), 0.75)) if len(times) > 1 else 0.0
    )
    scores, before = weights.astype(float), np.full(len(times), -1)
    for row in range(1, len(times)):
        earlier = np.s_[max(0, row - MAX_PREDECESSOR_COUNT) : row]
        gain = lengths[row] - lengths[earlier]
        is_jump = gain > 2 * MAX_LENGTH_DECREASE + MAX_GROWTH_RATIO * typical * (times[row] - times[earlier])
        options = np.where(gain < -MAX_LENGTH_DECREASE, -1, scores[earlier] - JUMP_COST * is_jump)
        if options.max() > 0:
            scores[row], before[row] = scores[row] + options.max(), earlier.start + options.argmax()
    chain = [int(scores.argmax())]
    while before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return chain[::-1]
