"""The confidence in a run's positions: a logistic regression, which benchmarks/fit_confidence.py fits to errors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from plantweb.apex.prediction import compute_log_odds, compute_sigmoid
from plantweb.apex.runs import Run

# By feature: the change in the log odds that a position is right and visible.
COEFFICIENTS = {
    "intercept": -0.36,
    "probability": 0.28,
    "is_apex": 0.31,
    "retained_apex": 1.16,
    "dissimilarity": -1.39,
    "accumulated_doubt": -2.9,
}
MIN_PROBABILITY = 0.02  # the network's scores mean little beyond this
MAX_SUSPECT_CONFIDENCE = 0.3  # of a position that fails a check
MIN_EVIDENCE = 0.3  # the product of visibility and stem likelihood; lower values are too rare to be fitted


def compute_features(run: Run) -> dict[str, np.ndarray]:
    """Return the features in COEFFICIENTS, for each of the run's observations."""
    _, _, measurements, *scores = np.array(run.observations).T
    probabilities, _, apex_probabilities, similarities, _, is_followed, _ = np.real(scores)
    is_apex, apex_scores = np.full(len(probabilities), float(run.kind == "apex")), apex_probabilities + 0.05
    # An error persists, so the frames since the keyframe count too, unless the target looks as it did there.
    doubts = np.where(np.isnan(measurements), 0, (1 - probabilities) ** 2)
    doubts = np.maximum(doubts, np.maximum.accumulate(is_followed * doubts))
    dissimilarities = 1 + MIN_PROBABILITY - similarities
    return {
        "intercept": np.ones(len(probabilities)),
        "probability": compute_log_odds(probabilities, MIN_PROBABILITY),
        "is_apex": is_apex,
        "retained_apex": is_apex * np.log(np.minimum(apex_scores / apex_scores[0], 1)),
        "dissimilarity": np.log(dissimilarities),
        "accumulated_doubt": np.log1p(5 * doubts) * dissimilarities,
    }


def compute_confidences(run: Run) -> np.ndarray:
    """Return a confidence from 0 to 1 for each of the run's observations. It is 0 where the target is lost."""
    log_odds = sum(COEFFICIENTS[name] * values for name, values in compute_features(run).items())
    # An error lasts for several frames, whereas the network's scores fluctuate from one to the next.
    confidences = compute_sigmoid(np.median(sliding_window_view(np.pad(log_odds, 2, "reflect"), 5), 1))
    is_suspect = [
        observation.visibility * observation.stem_likelihood < MIN_EVIDENCE for observation in run.observations
    ]
    confidences[is_suspect] = np.minimum(confidences[is_suspect], MAX_SUSPECT_CONFIDENCE)
    return confidences * ~np.isnan([observation.position for observation in run.observations])
