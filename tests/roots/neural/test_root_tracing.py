"""Tracing on exact maps, which need no network. Positions are in cells."""

from itertools import pairwise

import numpy as np
import pytest

from plantweb.networks.roots import constants
from plantweb.roots.neural.bridging import orient_headings
from plantweb.roots.neural.inference import RootMaps, draw_curves
from plantweb.roots.neural.shortest_paths import RootGraph
from plantweb.roots.neural.sources import detect_longest_sources
from plantweb.roots.neural.static_lines import StaticLines
from plantweb.roots.neural.tracing import trace_roots

SHAPE = 200, 200


def make_curve(*vertices):
    segments = pairwise(vertices)
    return np.concatenate([np.linspace(start, end, round(abs(end - start)), endpoint=False) for start, end in segments])


def make_maps(curves, tips=(), sources=()):
    """Draw `curves` as main roots. `tips` and `sources` are pairs of a position and its probability."""
    channels = np.zeros((constants.ROOT_CHANNEL_COUNT, *SHAPE), np.float32)
    channels[constants.MAIN_CHANNEL], channels[constants.LOG_WIDTH_CHANNEL] = 1, 2
    for curve in curves:
        headings = np.angle(np.gradient(curve)) * constants.HEADING_COUNT / (2 * np.pi)
        for offset in (0, 1, -1, 1j, -1j):
            rows, columns = (np.rint(values).astype(int) for values in ((curve + offset).imag, (curve + offset).real))
            for channel in (constants.CENTERLINE_CHANNEL, *(np.floor([headings, headings + 1]).astype(int) % 16)):
                np.maximum.at(channels, (channel, rows, columns), 0.5 if offset else 0.9)
    grid = np.arange(SHAPE[1]) + 1j * np.arange(SHAPE[0])[:, None]
    for channel, peaks in ((constants.TIP_CHANNEL, tips), (constants.SOURCE_CHANNEL, sources)):
        for position, probability in peaks:
            channels[channel] += probability * np.exp(-(np.abs(grid - position) ** 2) / 4)
    return RootMaps(channels)


def trace_tips(maps, sources, staticness=None):
    """Return the tips of each plant's roots."""
    roots = trace_roots(RootGraph(maps), np.array(sources), staticness)
    return [[root.path[-1] for root in roots if root.plant == plant] for plant in range(len(sources))]


def test_root_that_merges_with_neighbor_continues_to_faint_tip():
    curves = make_curve(100 + 10j, 100 + 190j), make_curve(60 + 10j, 100 + 100j)
    tips = trace_tips(make_maps(curves, [(100 + 189j, 0.9), (101 + 140j, 0.06)]), [100 + 10j, 60 + 10j])
    assert tips == [[pytest.approx(100 + 189j, abs=2)], [pytest.approx(101 + 140j, abs=2)]]


def test_branch_after_shared_stretch_belongs_to_root_that_merged():
    curves = make_curve(100 + 10j, 100 + 190j), make_curve(70 + 10j, 100 + 80j, 100 + 110j, 120 + 160j)
    tips = trace_tips(make_maps(curves, [(100 + 189j, 0.9), (120 + 160j, 0.9)]), [100 + 10j, 70 + 10j])
    assert tips == [[pytest.approx(100 + 189j, abs=2)], [pytest.approx(120 + 160j, abs=2)]]


def test_seed_without_root_does_not_take_neighbors_root():
    maps = make_maps([make_curve(170 + 100j, 50 + 100j)], [(50 + 100j, 0.9)])
    assert trace_tips(maps, [170 + 100j, 42 + 100j]) == [[pytest.approx(50 + 100j, abs=2)], []]


def test_orient_headings_restores_earlier_direction_of_root():
    maps = make_maps([make_curve(170 + 100j, 110 + 100j), make_curve(50 + 100j, 110 + 100j)])
    orient_headings(maps, make_curve(170 + 100j, 60 + 100j))
    assert trace_tips(maps, [170 + 100j, 42 + 100j]) == [[pytest.approx(50 + 100j, abs=4)], []]


def test_first_root_does_not_continue_along_line_of_first_scan():
    root, rim = make_curve(40 + 10j, 40 + 80j), make_curve(42 + 83j, 130 + 190j)
    maps = make_maps([root, rim], [(40 + 79j, 0.6)])
    earlier, later = (draw_curves(np.zeros(SHAPE, np.float32), curves, 3) for curves in ([rim], [root, rim]))
    staticness = StaticLines(earlier, []).compute_staticness(later, np.eye(3))
    assert trace_tips(maps, [40 + 10j])[0][0] == pytest.approx(130 + 190j, abs=4)
    assert trace_tips(maps, [40 + 10j], staticness)[0][0] == pytest.approx(40 + 79j, abs=2)


def test_static_lines_exclude_roots_of_first_scan():
    root = make_curve(40 + 10j, 40 + 80j)
    contrasts = draw_curves(np.zeros(SHAPE, np.float32), [root], 3)
    assert not StaticLines(contrasts, [root]).compute_staticness(contrasts, np.eye(3)).any()


def test_detect_longest_sources_chains_false_source_along_root():
    curves = make_curve(50 + 10j, 50 + 190j), make_curve(150 + 10j, 150 + 70j)
    maps = make_maps(curves, sources=[(50 + 10j, 0.5), (50 + 90j, 0.95), (150 + 10j, 0.5)])
    positions = [source.position for source in detect_longest_sources(RootGraph(maps), 2)]
    assert positions == pytest.approx([50 + 10j, 150 + 10j], abs=2)
