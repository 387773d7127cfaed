"""The probability that a traced root has a real tip, from one scan alone."""

import math

import numpy as np

from plantweb.roots.neural.root_system import TracedRoot

# Lengths in cells, and the greatest confidence at each. In photographs, a stub is mostly a tuft of hair or a speck.
STUB_LIMITS = (1, 6, 15, 18), (0.16, 0.3, 0.49, 1)
DISTINCT_TIP_PROBABILITY = 0.82  # with such a tip on a main root, or from a source, half those lengths suffice
PLAUSIBLE_TIP_PROBABILITY = 0.5  # a stub with such a tip is reported, but as doubtful
MIN_PLAUSIBLE_CELLS = 3
DOUBTFUL_CONFIDENCE = 0.49
STATIC_FACTORS = (0.7, 0.95), (1, 0.3)  # values of `TracedRoot.staticness`, and the factor on the confidence at each
MERGED_CONFIDENCES = (0.02, 0.1, 0.3, 0.6), (0.3, 0.49, 0.49, 0.7)  # tip scores, and the confidence at each
MERGED_SUPPORT = 0.4  # a fainter root's confidence is reduced in proportion
# A logistic regression; benchmarks/fit_root_confidence.py prints the coefficients.
COEFFICIENTS = {
    "intercept": 1.17,
    "tip": 2.57,
    "log_tip": 1.11,
    "support": 0.64,
    "tail_support": 0.35,
    "continuation": -0.72,
    "free_length": 0.36,
    "is_stub": 0.49,
    "gap_ratio": -1.32,
    "main": -1.01,
    "is_second_order": -0.22,
    "thinness": -0.2,
}


def compute_root_features(root: TracedRoot) -> dict[str, float]:
    """Return the inputs of the regression."""
    return {
        "intercept": 1,
        "tip": root.tip_probability,
        "log_tip": math.log(root.mean_tip_probability + 0.005),
        "support": root.support,
        "tail_support": root.tail_support,
        "continuation": root.continuation,
        "free_length": math.log(min(root.free_length, 40) + 1),
        "is_stub": root.free_length < 9,
        "gap_ratio": min(root.gap_ratio, 1),
        "main": root.main_probability,
        "is_second_order": bool(root.parent and root.parent.parent),
        "thinness": min(math.log(root.parent.width / root.width), 1.5) if root.parent else 0,
    }


def compute_root_confidence(root: TracedRoot) -> float:
    """Return the probability that a real tip is at the end of `root`."""
    features = compute_root_features(root)
    probability = 0.5 + 0.5 * math.tanh(sum(value * features[name] for name, value in COEFFICIENTS.items()) / 2)
    probability *= _compute_root_likelihood(root)
    is_distinct = not root.parent or (root.tip_probability > DISTINCT_TIP_PROBABILITY and not root.parent.parent)
    limit = float(np.interp(root.free_length * (2 if is_distinct else 1), *STUB_LIMITS))
    is_plausible = root.tip_probability > PLAUSIBLE_TIP_PROBABILITY and root.free_length >= MIN_PLAUSIBLE_CELLS
    return min(probability, max(limit, is_plausible * DOUBTFUL_CONFIDENCE))


def compute_merged_confidence(root: TracedRoot, tip_score: float) -> float:
    """Return the confidence of a root that was continued along another to a tip with `tip_score`.

    That a root went in is evidence of a tip, so a weaker sign of one suffices.
    """
    return (
        float(np.interp(tip_score, *MERGED_CONFIDENCES))
        * min(root.support / MERGED_SUPPORT, 1)
        * _compute_root_likelihood(root)
    )


def _compute_root_likelihood(root: TracedRoot) -> float:
    """Return the factor by which `root` is less probable for looking like a shoot or a static line."""
    return (1 - root.shoot_probability) * float(np.interp(root.staticness, *STATIC_FACTORS))
