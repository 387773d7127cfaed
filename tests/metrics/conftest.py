import os

import numpy as np
import pandas as pd
import pytest

from plantweb.metrics.shoots.summary import measure_shoots


@pytest.fixture
def measure_track():
    """A function that measures one track in minutes and millimeters (y up), with its base 100 mm below the origin."""

    def measure_positions(
        minutes, x, y, *, noise=0.0, seed=0, status="tracked", view="side", base=(0, -100), has_times=True
    ):
        jitter = noise * np.random.default_rng(seed).normal(size=(2, len(minutes)))
        table = pd.DataFrame(
            {
                "track": 1,
                "frame": np.arange(len(minutes)),
                "time_s": minutes * 60 if has_times else np.nan,
                "x_px": (x + jitter[0]) * 4,
                "y_px": -(y + jitter[1]) * 4,
                "status": status,
            }
        )
        bases = {1: np.array([base[0] * 4, -base[1] * 4])} if base else {}
        return measure_shoots(table, bases, view=view, mm_per_px=0.25, floor_px=0)

    return measure_positions


@pytest.fixture
def coverage_seeds():
    """The seeds of a simulation of intervals. docs/shoot-metrics.md gives the figures for more of them."""
    return range(int(os.environ.get("COVERAGE_TRIAL_COUNT", "90")))


@pytest.fixture
def check_coverage():
    """A function that checks a mask (trials, quantities) against 90 to 98%, within a trial count's sampling error."""

    def check_mask(is_covered):
        coverage = np.mean(is_covered, axis=0)
        print("Coverage:", coverage.round(3))
        margin = 2 * np.sqrt(coverage * (1 - coverage) / len(is_covered))
        assert 0.9 <= coverage.mean() <= 0.98
        assert (coverage + margin >= 0.9).all() and (coverage - margin <= 0.98).all()

    return check_mask
