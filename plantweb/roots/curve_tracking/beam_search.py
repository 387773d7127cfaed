"""Trace unexplained roots from many positions at once, with a beam search that favors straight paths."""

from collections.abc import Callable

import numpy as np

from plantweb.roots.curve_tracking.state import STEP

BEAM_WIDTH = 12  # paths kept for each start
TURNS = np.array([-0.36, -0.13, 0, 0.13, 0.36], np.float32)  # radians in a step
TURN_COST = 7.0  # of a squared turn, in steps of clear root
ANGLE_BIN_RAD = 0.2  # radians: paths in one cell that differ by less are one
MAX_SCORE_DECREASE = 3.5  # steps of clear background beyond the best end, at which a search stops

# From the starts still searched, the step's number, and the positions and headings tried: the gain of each step,
# and what is added if the path ends there.
StepScorer = Callable[[np.ndarray, int, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | float]]


def search_paths(
    starts: np.ndarray,
    headings: np.ndarray,
    score_step: StepScorer,
    max_steps: int,
    min_score: float = 0.0,
    floor: float = -MAX_SCORE_DECREASE,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the best path from each of `starts`, which it excludes, and the scores.

    A path is empty if none scores over `min_score`. A search stops once all its paths are below `floor`.
    """
    count = len(starts)
    rows = np.arange(count)
    positions, angles = starts.astype(np.complex64)[:, None], np.angle(headings).astype(np.float32)[:, None]
    scores = np.zeros((count, 1), np.float32)
    best, best_step, best_beam = np.full(count, min_score), np.full(count, -1), np.zeros(count, int)
    history = []
    for step in range(max_steps):
        if not len(rows):
            break
        angles = (angles[:, :, None] + TURNS).reshape(len(rows), -1)
        directions = np.cos(angles) + 1j * np.sin(angles)
        positions = (positions.repeat(len(TURNS), 1) + STEP * directions).astype(np.complex64, copy=False)
        gain, ending = score_step(rows, step, positions, directions)
        scores = (scores[:, :, None] - TURN_COST * TURNS**2).reshape(len(rows), -1) + gain
        ended, each = scores + ending, np.arange(len(rows))
        winner = ended.argmax(1)
        better = ended[each, winner] > best[rows]
        best[rows[better]], best_step[rows[better]] = ended[each, winner][better], step
        retained = _select_distinct_paths(positions, angles, scores)
        # The best end is stored in a last column, since it need not be among those that go on.
        stored = np.column_stack([retained, winner])
        best_beam[rows[better]] = retained.shape[1]
        history.append((rows, positions[each[:, None], stored], stored // len(TURNS)))
        going = np.flatnonzero(scores.max(1) > np.maximum(best[rows] - MAX_SCORE_DECREASE, floor))
        selected = going[:, None], retained[going]
        positions, angles, scores = positions[selected], angles[selected], scores[selected]
        rows = rows[going]
    paths = np.zeros((count, best_step.max(initial=-1) + 1), complex)
    for step in range(paths.shape[1] - 1, -1, -1):
        rows, positions, before = history[step]
        at = np.flatnonzero(best_step[rows] >= step)
        beams = best_beam[rows[at]]
        paths[rows[at], step], best_beam[rows[at]] = positions[at, beams], before[at, beams]
    return [path[: step + 1] for path, step in zip(paths, best_step, strict=True)], best


def _select_distinct_paths(positions: np.ndarray, angles: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the columns of the best paths in each row, with one path for each cell and angle bin."""
    cell = np.rint(positions.real) % 64 + 64 * (np.rint(positions.imag) % 64) + 4096 * np.rint(angles / ANGLE_BIN_RAD)
    order = np.argsort(cell.astype(float) * 1e4 - scores, 1)
    each = np.arange(len(order))[:, None]
    cell, ranked = cell[each, order], scores[each, order]
    ranked[:, 1:][cell[:, 1:] == cell[:, :-1]] -= 1e3
    return order[each, np.argsort(-ranked, 1)[:, :BEAM_WIDTH]]
