import numpy as np
import pytest

from plantweb.model.tracks import RootClass
from plantweb.roots.neural.checks import check_root_tracking, measure_unexplained_fraction
from plantweb.roots.neural.linking import RootLinker
from plantweb.roots.neural.root_system import TracedRoot
from plantweb.roots.neural.trajectories import build_trajectories, count_off_root_tracks


def make_root(path, plant=0, **fields):
    defaults = {"free_length": len(path), "width": 2.0, "is_main": True, "confidence": 0.9}
    return TracedRoot(np.asarray(path, np.complex64), plant, 0, 0.9, 0.2, 0.0, **defaults | fields)


def make_vertical_root(x, length, plant=0):
    return make_root(x + 1j * np.arange(length), plant)


def make_lateral(parent, fork_index, steps, **fields):
    path = np.r_[parent.path[:fork_index], parent.path[fork_index] + np.r_[0, np.cumsum(steps)]]
    return make_root(path, parent=parent, fork_index=fork_index, free_length=len(steps), is_main=False, **fields)


def link_scans(get_roots, scan_count=24, support=0.8):
    linker = RootLinker()
    for scan in range(scan_count):
        linker.add_scan(scan, scan, get_roots(scan), lambda curve: support, is_rearranged=False)
    return build_trajectories(linker.tracks, np.arange(scan_count), "auto")


def test_undetected_tip_is_interpolated_along_later_curve():
    def get_roots(scan):
        return [make_vertical_root(50, 40 + 4 * scan)] + [make_vertical_root(0, 40 + 4 * scan, 1)] * (
            not 8 <= scan < 17
        )

    _, interrupted = link_scans(get_roots).values()
    assert [state.centerline[-1].imag for state in interrupted.states.values()] == pytest.approx(
        39 + 4 * np.arange(24), abs=1
    )
    assert [scan for scan, state in interrupted.states.items() if not state.is_detected] == list(range(8, 17))


def test_accelerating_root_has_one_track():
    (root,) = link_scans(lambda scan: [make_vertical_root(0, 40 + 4 * scan + scan**2)]).values()
    assert len(root.states) == 24


def test_laterals_keep_identity_under_sway():
    def get_roots(scan):
        primary = make_root(1j * np.exp(0.06j * (scan % 2)) * np.arange(200 + 4 * scan))
        return [primary, *(make_lateral(primary, index, [1] * (30 + 2 * scan)) for index in (120, 130, 140))]

    laterals = [root for root in link_scans(get_roots, 12).values() if root.root_class == RootClass.LATERAL]
    assert [len(root.states) for root in laterals] == [12] * 3
    assert all(np.ptp([state.centerline[0].imag for state in root.states.values()]) < 3 for root in laterals)


def test_lateral_keeps_its_base_when_a_later_path_comes_from_another():
    def get_roots(scan):
        primary = make_vertical_root(0, 200 + scan)
        detour = [1] * 30 + [1j] * 40 if scan > 3 else []
        return [
            primary,
            make_lateral(primary, 60 if detour else 100, detour + [1] * (50 - 30 * bool(detour) + 3 * scan)),
        ]

    _, lateral = link_scans(get_roots, 8).values()
    assert [state.length for state in lateral.states.values()] == pytest.approx(50 + 3 * np.arange(8), abs=2)


def test_tip_that_one_scan_shows_is_discarded():
    def get_roots(scan):
        primary = make_vertical_root(0, 90 + 4 * scan)
        return [primary] + [make_lateral(primary, 60, [1] * 12, confidence=0.6)] * (scan == 5)

    assert len(link_scans(get_roots)) == 1


def test_curve_that_image_does_not_support_is_doubtful_and_reported():
    trajectories = link_scans(lambda scan: [make_vertical_root(0, 40 + 4 * scan)], 3, support=0.1)
    assert all(state.confidence < 0.5 for root in trajectories.values() for state in root.states.values())
    assert [finding.check for finding in check_root_tracking(0, count_off_root_tracks(trajectories), 0)] == ["geometry"]


def test_unexplained_root_is_reported_unless_it_is_detached():
    root_cells = np.zeros((100, 100), bool)
    root_cells[:60, 20] = root_cells[30, 20:80] = root_cells[90] = True
    fraction = measure_unexplained_fraction(root_cells, [20 + 1j * np.arange(60)])
    assert fraction == pytest.approx(0.47, abs=0.03)
    assert [finding.check for finding in check_root_tracking(0, 0, fraction)] == ["foreground"]


def test_weak_tip_that_contradicts_clear_ones_is_interpolated():
    def get_roots(scan):
        return [make_root(1j * np.arange(30), confidence=0.1) if scan == 5 else make_vertical_root(0, 50 + 5 * scan)]

    (root,) = link_scans(get_roots, scan_count=10).values()
    assert not root.states[5].is_detected
    assert root.states[5].centerline[-1] == pytest.approx(74j, abs=1.5)
    assert [state.length for state in root.states.values()] == pytest.approx(49 + 5 * np.arange(10), abs=1)


def test_lateral_emerges_with_its_first_clear_detection():
    def get_roots(scan):
        primary = make_vertical_root(0, 100)
        return [primary, make_lateral(primary, 40, np.ones(8 + scan), confidence=0.1 if scan < 3 else 0.9)]

    _, lateral = link_scans(get_roots).values()
    assert min(lateral.states) == 3
