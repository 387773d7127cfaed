"""Linear smoothers for values at uneven times: polynomials, penalized splines and interpolation."""

from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded, solveh_banded
from scipy.sparse import csr_array

# A fourth-difference penalty has a sharp cutoff: an oscillation of twice the cutoff wavelength is attenuated by 0.4%.
_FOURTH_DIFFERENCE = 1, -4, 6, -4, 1
_KNOTS_PER_WAVELENGTH = 8
# A small first-difference penalty, relative to the stiffness, keeps the system solvable across long gaps.
_TENSION = 1e-9


class Smoother(Protocol):
    """A linear smoother for values at fixed times, with its degrees of freedom and cutoff wavelength."""

    dof: float
    wavelength: float

    def fit(self, values: np.ndarray, query_times: np.ndarray | None = None) -> np.ndarray:
        """Fit `values` (n, columns), and evaluate the fit at `query_times`, by default the values' own times."""

    def with_times(self, times: np.ndarray) -> Smoother:
        """Return an equally flexible smoother for other `times`."""


class PolynomialSmoother:
    """A least-squares polynomial of a given degree."""

    def __init__(self, times: np.ndarray, degree: int) -> None:
        self._start, self._duration, self._degree = times[0], times[-1] - times[0], degree
        self._basis = self._evaluate_basis(times)
        self.dof = degree + 1.0
        self.wavelength = 4 * self._duration / self.dof

    def _evaluate_basis(self, times: np.ndarray) -> np.ndarray:
        return np.polynomial.legendre.legvander(2 * (times - self._start) / self._duration - 1, self._degree)

    def fit(self, values: np.ndarray, query_times: np.ndarray | None = None) -> np.ndarray:
        """See `Smoother.fit`."""
        coefficients = np.linalg.lstsq(self._basis.T @ self._basis, self._basis.T @ values)[0]
        return (self._basis if query_times is None else self._evaluate_basis(query_times)) @ coefficients

    def with_times(self, times: np.ndarray) -> Smoother:
        """See `Smoother.with_times`."""
        return PolynomialSmoother(times, self._degree)


class SplineBasis:
    """Uniform cubic B-splines over `times`, dense enough for a cutoff `wavelength`, with their banded Gram matrix."""

    def __init__(self, times: np.ndarray, wavelength: float) -> None:
        self.times = times
        spacing = max(wavelength / _KNOTS_PER_WAVELENGTH, 0.75 * estimate_time_step(times))
        duration = times[-1] - times[0]
        self.interval_count = int(np.clip(np.ceil(duration / spacing), 4, 20 * len(times)))
        self.spacing = duration / self.interval_count
        self.size = self.interval_count + 3
        intervals, weights = self._compute_nonzero_weights(times)
        self.design_matrix = self._build_design_matrix(intervals, weights)
        self.transposed = self.design_matrix.T
        self.gram = np.zeros((5, self.size))
        run_starts = np.flatnonzero(np.diff(intervals, prepend=-1))
        has_long_runs = 8 * len(run_starts) < len(times)  # then reduceat is several times faster than bincount
        for i, j in combinations_with_replacement(range(4), 2):
            products = weights[i] * weights[j]
            if has_long_runs:
                self.gram[j - i, i + intervals[run_starts]] += np.add.reduceat(products, run_starts)
            else:
                self.gram[j - i, i : i + self.interval_count] += np.bincount(intervals, products, self.interval_count)

    def evaluate(self, times: np.ndarray) -> csr_array:
        """Return the design matrix (times, splines), which has four nonzero values in each row."""
        return self._build_design_matrix(*self._compute_nonzero_weights(times))

    def _compute_nonzero_weights(self, times: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the knot interval of each time, and the values of the four splines that are nonzero there.

        `BSpline.design_matrix` does the same, but importing scipy.interpolate would add 0.2 s to each command.
        """
        positions = (times - self.times[0]) / self.spacing
        intervals = np.clip(positions.astype(int), 0, self.interval_count - 1)
        u = positions - intervals
        v = 1 - u
        u2, v2 = u * u, v * v
        u3, v3 = u2 * u / 6, v2 * v / 6
        return intervals, [v3, 2 / 3 - u2 + 3 * u3, 2 / 3 - v2 + 3 * v3, u3]

    def _build_design_matrix(self, intervals: np.ndarray, weights: list[np.ndarray]) -> csr_array:
        columns = np.column_stack([intervals.astype(np.int32) + i for i in range(4)]).ravel()
        row_offsets = np.arange(0, len(columns) + 1, 4, dtype=np.int32)
        return csr_array((np.column_stack(weights).ravel(), columns, row_offsets), (len(intervals), self.size))


class SplineSmoother:
    """A penalized B-spline (P-spline) that halves an oscillation of the cutoff `wavelength` and removes faster ones."""

    def __init__(self, times: np.ndarray, wavelength: float, basis: SplineBasis | None = None) -> None:
        self._basis = basis = basis or SplineBasis(times, wavelength)
        self.wavelength = wavelength
        angle = min(np.pi, 2 * np.pi * basis.spacing / wavelength)
        stiffness = len(times) / basis.interval_count / (2 * np.sin(angle / 2)) ** 8
        self._cholesky_factor = cholesky_banded(
            basis.gram + stiffness * _build_penalty_matrix(basis.size), lower=True, check_finite=False
        )
        # A low-pass filter keeps two values per wavelength, but never more than one per point; the ends add two.
        self.dof = 2 + float(np.minimum(1, 2.05 * np.diff(times) / wavelength).sum())

    def fit(self, values: np.ndarray, query_times: np.ndarray | None = None) -> np.ndarray:
        """See `Smoother.fit`."""
        basis = self._basis
        coefficients = cho_solve_banded((self._cholesky_factor, True), basis.transposed @ values, check_finite=False)
        return (basis.design_matrix if query_times is None else basis.evaluate(query_times)) @ coefficients

    def with_times(self, times: np.ndarray) -> Smoother:
        """See `Smoother.with_times`."""
        return SplineSmoother(times, self.wavelength)


def _build_penalty_pattern(size: int) -> np.ndarray:
    """Return D'D in lower banded form, where each row of D is a fourth difference or, for the tension, a first."""
    bands = np.zeros((5, size))
    for difference, weight in ((_FOURTH_DIFFERENCE, 1), ((1, -1), _TENSION)):
        for i, j in combinations_with_replacement(range(len(difference)), 2):
            bands[j - i, i : i + size - len(difference) + 1] += weight * difference[i] * difference[j]
    return bands


_PENALTY_PATTERN = _build_penalty_pattern(2 * len(_FOURTH_DIFFERENCE) - 1)


def _build_penalty_matrix(size: int) -> np.ndarray:
    """Return `_build_penalty_pattern(size)`, faster: a larger matrix only repeats the pattern's middle column."""
    width = _PENALTY_PATTERN.shape[1]
    if size < width:
        return _build_penalty_pattern(size)
    return _PENALTY_PATTERN.repeat(np.where(np.arange(width) == width // 2, size - width + 1, 1), axis=1)


class Interpolator:
    """Passes through every value, with straight segments or, if `is_cubic`, a natural cubic spline."""

    def __init__(self, times: np.ndarray, is_cubic: bool = False) -> None:
        self._times, self._is_cubic = times, is_cubic and len(times) > 3
        self.dof = float(len(times))
        self.wavelength = 2 * estimate_time_step(times)

    def fit(self, values: np.ndarray, query_times: np.ndarray | None = None) -> np.ndarray:
        """See `Smoother.fit`."""
        if query_times is None:
            return values
        times, intervals = self._times, np.diff(self._times)
        left = np.clip(times.searchsorted(query_times) - 1, 0, len(times) - 2)
        u = ((query_times - times[left]) / intervals[left])[:, None]
        fitted = (1 - u) * values[left] + u * values[left + 1]
        if self._is_cubic:
            bands = np.array([2 * (intervals[:-1] + intervals[1:]), intervals[1:]])
            slope_changes = np.diff(np.diff(values, axis=0) / intervals[:, None], axis=0)
            moments = np.pad(solveh_banded(bands, slope_changes, lower=True), ((1, 1), (0, 0)))
            fitted -= intervals[left, None] ** 2 * u * (1 - u) * ((2 - u) * moments[left] + (1 + u) * moments[left + 1])
        return fitted

    def with_times(self, times: np.ndarray) -> Smoother:
        """See `Smoother.with_times`."""
        return Interpolator(times, self._is_cubic)


def estimate_time_step(times: np.ndarray) -> float:
    """Return the mean interval between `times`, with each capped at the 90th percentile to discount rare gaps."""
    intervals = np.diff(times)
    return float(np.minimum(intervals, np.sort(intervals)[int(0.9 * (len(intervals) - 1))]).mean())


def fit_slope(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the least-squares slope of `values`, (n,) or (n, columns), against `times`. A constant gives exactly 0."""
    centered = times - times.mean()
    return centered @ (values - values[0]) / (centered @ centered)
