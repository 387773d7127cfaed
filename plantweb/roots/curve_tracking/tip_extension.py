"""Extend the known roots at their tips, into the residual."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from plantweb.roots.curve_tracking import droplet_detection
from plantweb.roots.curve_tracking.beam_search import search_paths
from plantweb.roots.curve_tracking.residual_image import (
    IN_DROPLET,
    MIN_VISIBLE_EVIDENCE,
    ResidualImage,
    sample_image,
    sample_labels,
)
from plantweb.roots.curve_tracking.state import STEP, Curve, Record, compute_end_heading

TAIL_NODES = 5  # behind a tip, which are retraced in each scan, since a droplet may have deflected them
EXPECTED_GAIN = 0.1  # for a step that the root's own rate accounts for, which carries a hidden tip on
POSSIBLE_COST = 0.12  # for a step beyond that
UNLIKELY_COST = 0.45  # for a step beyond any growth that was to be expected
IMPLAUSIBLE_COST = 0.85  # the same for a root with a known rate, so that it does not take a neighbor's growth
MAX_GROWTH_RATIO = 2.5  # times its rate that a root may well grow
RATE_SCANS = 6  # over which a root's rate is read
OCCLUDED_RATE_DECAY = 0.8  # for each scan, since an occluded root may have stopped
EVIDENCE_TOLERANCE = 0.1  # against a node, since another curve may have moved onto its root
PAST_FRACTION = 0.3  # of the evidence that earlier scans gave for a node counts when it is traced anew
DROPLET_GAIN = 2.5  # for ending in the middle of the root's own droplet
DROPLET_SIGMA = 2.5  # over which that gain fades
MAX_DROPLET_DISTANCE = 4.0  # a curve that ends this near a droplet's middle ends in it
MIN_GROWING_RATE = 1.0  # growth in an interval below which a root may have stopped
MIN_TIP_SEPARATION = 24  # closer tips compete for the same root, so they are traced in separate groups
MAX_GROUP_COUNT = 3
MAX_STEPS = 600


def extend_tips(
    image: ResidualImage, curves: Sequence[Curve], times: Sequence[float], thin_density: float, droplets: np.ndarray
) -> None:
    """Retrace the end of each curve. `thin_density` is a typical lateral's.

    Every root is first drawn to its expected length, so that none takes another's growth.
    """
    for curve in curves:
        if not curve.has_confirmed_tip(1):
            curve.fixed_count = max(
                2, min(curve.fixed_count, int(np.cumsum(curve.support + EVIDENCE_TOLERANCE).argmax()))
            )
    image.draw_curves(curves, tails=True, sign=-1)
    growth = np.array([curve.rate for curve in curves]) * (times[-1] - times[-2])
    for curve, step in zip(curves, growth, strict=True):
        onward = np.arange(1, round((curve.length + step) / STEP) + 2 - len(curve.line))
        curve.replace_tail(
            len(curve.line), curve.line[-1] + STEP * compute_end_heading(curve.line) * onward, 0.0 * onward
        )
    image.draw_curves(curves, tails=True)
    tips, headings = np.array([(curve.line[-1], compute_end_heading(curve.line)) for curve in curves]).T
    own = np.append(droplets, np.inf)[droplet_detection.assign_droplets(droplets, tips, headings, growth)]
    for rows in _group_separate_tips(tips, growth):
        group = [curves[row] for row in rows]
        image.draw_curves(group, tails=True, sign=-1)
        _retrace_tails(image, group, growth[rows] / STEP, own[rows], thin_density)
        image.draw_curves(group, tails=True)


def _group_separate_tips(tips: np.ndarray, growth: np.ndarray) -> list[np.ndarray]:
    """Return groups of indices whose `tips` are far apart, with the fastest tips first."""
    distances = np.abs(tips - tips[:, None]) - growth - growth[:, None]
    free, group = np.full((MAX_GROUP_COUNT, len(tips)), float(MIN_TIP_SEPARATION)), np.zeros(len(tips), int)
    for row in np.argsort(-growth):
        group[row] = free[:, row].argmax()
        free[group[row]] = np.minimum(free[group[row]], distances[row])
    return [np.flatnonzero(group == number) for number in np.unique(group)]


def _retrace_tails(
    image: ResidualImage, curves: Sequence[Curve], growth: np.ndarray, own: np.ndarray, thin_density: float
) -> None:
    """`growth` is in nodes, and `own` is each curve's droplet."""
    starts, headings = np.array(
        [(curve.line[curve.fixed_count - 1], compute_end_heading(curve.line[: curve.fixed_count])) for curve in curves]
    ).T
    radius, density = np.array(
        [(curve.radius[-1], curve.compute_expected_density(thin_density)[-1]) for curve in curves], np.float32
    ).T
    expected = (np.array([curve.length / STEP - (curve.fixed_count - 1) for curve in curves]) + growth)[:, None]
    unlikely = [
        [IMPLAUSIBLE_COST if len(curve.records) > RATE_SCANS and curve.has_confirmed_tip(3) else UNLIKELY_COST]
        for curve in curves
    ]
    steps = np.arange(MAX_STEPS)
    beyond = np.where(
        steps < expected + (MAX_GROWTH_RATIO - 1) * growth[:, None] + TAIL_NODES / 2, POSSIBLE_COST, unlikely
    )
    prior = np.where(steps + 0.5 < expected, EXPECTED_GAIN, -beyond).astype(np.float32)
    for row, curve in zip(prior, curves, strict=True):
        past = curve.support[curve.fixed_count :][:MAX_STEPS]
        row[: len(past)] += PAST_FRACTION * past

    def score_step(
        rows: np.ndarray, step: int, positions: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        found = image.compute_evidence(positions, directions, radius[rows, None], density[rows, None])
        ending = DROPLET_GAIN * np.exp(np.abs(positions - own[rows, None]) ** 2 / (-2 * DROPLET_SIGMA**2))
        return found + prior[rows, step, None], ending

    paths, _ = search_paths(starts, headings, score_step, MAX_STEPS)
    counts = [len(path) for path in paths]
    rows, positions = np.repeat(np.arange(len(curves)), counts), np.concatenate(paths)
    directions = (
        np.concatenate([np.diff(path, prepend=start) for path, start in zip(paths, starts, strict=True)]) / STEP
    )
    supports = np.split(
        image.compute_evidence(positions, directions, radius[rows], density[rows]), np.cumsum(counts)[:-1]
    )
    for curve, path, support in zip(curves, paths, supports, strict=True):
        line, past = (part[curve.fixed_count : curve.fixed_count + len(path)] for part in (curve.line, curve.support))
        same = np.flatnonzero((np.abs(path[: len(line)] - line) < STEP) & (past != 0))
        support[same] = (support[same] + past[same]) / 2
        curve.replace_tail(curve.fixed_count, path, support)


def record_tips(image: ResidualImage, curves: Sequence[Curve], times: Sequence[float], droplets: np.ndarray) -> None:
    """Add a record of the latest scan to each of `curves`, which are drawn in `image`."""
    if not curves:
        return
    tips, headings = np.array([(curve.line[-1], compute_end_heading(curve.line)) for curve in curves]).T
    radius, density = np.array([(curve.radius[-1], curve.density[-1]) for curve in curves]).T
    own = np.append(droplets, np.inf)[droplet_detection.assign_droplets(droplets, tips, headings, np.zeros(len(tips)))]
    beyond = tips + headings * STEP * np.array([[2], [3]])
    blocked = image.compute_evidence(beyond, headings, radius, density).min(0) > -MIN_VISIBLE_EVIDENCE
    flanks = tips + headings * (np.array([[1j], [-1j]]) * (radius + 2) - STEP)
    free = (sample_image(image.observed, np.vstack([beyond[1:], flanks])) < density / 2).all(0)
    free &= sample_labels(image.droplet_labels, tips) < IN_DROPLET
    for row, curve in enumerate(curves):
        _record_tip(
            curve, times, bool(abs(own[row] - tips[row]) < MAX_DROPLET_DISTANCE), bool(blocked[row]), bool(free[row])
        )


def _record_tip(curve: Curve, times: Sequence[float], wet: bool, blocked: bool, free: bool) -> None:
    """Add a record to `curve`, and update its `length`, `rate` and `fixed_count`."""
    number, showing = len(times) - 1, np.flatnonzero(curve.support > MIN_VISIBLE_EVIDENCE)
    # `curve.length` dates from the last record. A resumed curve already has one for this scan, so no time has elapsed.
    elapsed = times[number] - times[next(reversed(curve.records), number)]
    expected = curve.length + curve.rate * elapsed
    last = showing[-1] if len(showing) else 0
    is_detected = wet or len(curve.line) - last < 3
    traced = (len(curve.line) - 1) * STEP
    curve.length = traced if is_detected else float(np.clip(expected, traced - STEP, traced + STEP / 2))
    if blocked and not wet and curve.rate > MIN_GROWING_RATE and traced < expected - STEP:  # the tip is occluded
        is_detected, curve.length = False, expected
    visibility = max(float(curve.support[-TAIL_NODES:].clip(0).mean()), wet / 2)
    # A free tip lies between the last node that shows and the next.
    length = curve.length + STEP / 2 * (is_detected and not wet)
    is_confirmed = bool(wet or (is_detected and free))
    curve.records[number] = Record(
        curve.line.astype(np.complex64), curve.fixed_count, length, bool(is_detected), is_confirmed, visibility, wet
    )
    curve.total_visibility += visibility
    if not is_detected:
        curve.rate *= OCCLUDED_RATE_DECAY
        return
    latest = ((times[at], entry.length) for at, entry in reversed(curve.records.items()) if entry.is_detected)
    observations = list(islice(latest, RATE_SCANS + 1))[::-1]
    half = (len(observations) + 1) // 2
    spans = zip(observations, observations[half:], strict=False)
    slopes = sorted((b[1] - a[1]) / (b[0] - a[0]) for a, b in spans if b[0] > a[0])
    if slopes:
        curve.rate = max(0.0, slopes[len(slopes) // 2])
    # What two scans agree on is fixed.
    agreed = min(length for _, length in observations[-2:])
    curve.fixed_count = min(
        len(curve.line), max(curve.fixed_count, min(int(last), int(agreed / STEP) + 1 - TAIL_NODES))
    )
