import numpy as np

from plantweb.plots.groups import _compute_median_time_course


def test_median_time_course_interpolates_short_gaps_only():
    times = np.arange(101.0)
    with_gaps = np.where((times == 10) | ((times > 40) & (times < 70)), np.nan, times)
    sparse_times = times[::50]
    grid, median = _compute_median_time_course(
        [(times, with_gaps), (times, 2 * times), (sparse_times, sparse_times / 2)]
    )
    np.testing.assert_allclose(median, np.where((grid > 40) & (grid < 70), np.nan, grid))
