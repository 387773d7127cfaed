import numpy as np
import pytest

from plantweb.metrics.roots.growth import compute_mean_elongation_interval, fit_growth


def fit_tracked_growth(times, lengths):
    return fit_growth(np.asarray(times, float), np.asarray(lengths, float), np.zeros(len(times), bool))


@pytest.mark.parametrize(
    ("times", "lengths"),
    [
        (range(6), [100, 110, 135, 200, 320, 500]),
        (range(6), [100, 280, 400, 465, 490, 500]),
        ([0, 16, 40, 88, 112, 136], [550, 760, 1200, 2350, 3720, 5570]),
        (range(7), [100, 110, 120, 220, 230, 240, 250]),
        (range(16), np.cumsum([10, 60] * 8)),
    ],
    ids=["accelerating", "decelerating", "uneven", "spurt", "day_and_night"],
)
def test_fit_growth_follows_sparse_series(times, lengths):
    growth, expected = fit_tracked_growth(times, lengths), np.diff(lengths) / np.diff(times)
    assert growth.lengths == pytest.approx(lengths, abs=1)
    assert growth.rates[1:] == pytest.approx(expected, abs=0.06 * expected.max())


@pytest.mark.parametrize(("noise_px", "rate"), [(1, 2), (3, 10), (5, 20), (12, 4)])
def test_fit_growth_smooths_long_noisy_series(noise_px, rate):
    times, rng = np.arange(100), np.random.default_rng(noise_px)
    for _ in range(10):
        growth = fit_tracked_growth(times, 100 + rate * times + rng.normal(0, noise_px, len(times)))
        assert growth.rates == pytest.approx(rate, rel=0.15)


def test_fit_growth_smooths_noise_between_close_scans():
    times = np.array([0, 24, 24.1, 48, 72, 96])
    growth = fit_tracked_growth(times, 100 + 5 * times + [0, -2, 2, 1, -1, 0])
    assert growth.rates == pytest.approx(5, rel=0.05)


def test_correction_changes_only_nearby_rates():
    times = np.arange(60.0)
    lengths = 100 + 20 * times + np.random.default_rng(0).normal(0, 2, len(times))
    manual_mask = times == 10
    tracked, corrected = fit_tracked_growth(times, lengths), fit_growth(times, lengths + 16 * manual_mask, manual_mask)
    assert corrected.lengths[10] == pytest.approx(lengths[10] + 16, abs=0.01)
    assert corrected.rates[20:].tolist() == tracked.rates[20:].tolist()


def test_mean_elongation_interval_covers_the_truth_with_correlated_noise_and_gaps():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(300):
        count, noise_px, correlation = rng.integers(60, 150), rng.uniform(0.5, 3), rng.uniform(0, 0.8)
        times = np.linspace(0, 1, count)
        truth = 50 + 400 * [times, 1 / (1 + np.exp(3 - 6 * times))][rng.integers(2)]
        noise = rng.normal(size=count)
        for index in range(1, count):
            noise[index] = correlation * noise[index - 1] + np.sqrt(1 - correlation**2) * noise[index]
        is_seen = (rng.random(count) > 0.08) & (np.abs(times - rng.uniform(0.1, 0.9)) > 0.05)
        times, truth, manual_mask = times[is_seen], truth[is_seen], np.zeros(is_seen.sum(), bool)
        growth = fit_growth(times, truth + noise_px * noise[is_seen], manual_mask)
        low, high = compute_mean_elongation_interval(times, growth, manual_mask).values()
        is_covered.append(low <= np.ptp(truth) / np.ptp(times) <= high)
    assert 0.90 <= np.mean(is_covered) <= 0.98
