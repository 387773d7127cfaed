import numpy as np
import pytest

from plantweb.apex.overview import merge_predictions
from plantweb.apex.search_area import MARGIN_RADII, SearchArea
from plantweb.apex.shoot_model import ShootModel
from plantweb.apex.stem_tracing import build_stem_graph
from plantweb.apex.targets import Target
from plantweb.apex.windows import RegisteredFrame
from plantweb.geometry.transforms import SimilarityTransform
from tests.apex.ideal_maps import UPRIGHT, make_ideal_prediction


def rank_candidates(target, is_apex):
    model = ShootModel(None, Target(None, 5.5, "apex" if is_apex else "point", 0.8 * is_apex))
    return model.rank_candidates(make_ideal_prediction(UPRIGHT, target=target), 5.5, is_continuous=True)


def test_apex_beyond_a_position_on_the_stem_is_the_best_candidate():
    distal, proximal = rank_candidates(80 + 80j, is_apex=True)
    assert abs(distal.position - UPRIGHT[-1]) < 3
    assert abs(proximal.position - (80 + 80j)) < 1
    assert proximal.stem_likelihood < 0.5


@pytest.mark.parametrize(("target", "is_apex"), [(80 + 80j, False), (80 + 36j, True)], ids=["point", "near the apex"])
def test_target_has_no_distal_candidate(target, is_apex):
    [candidate] = rank_candidates(target, is_apex)
    assert abs(candidate.position - target) < 1


def test_search_window_keeps_its_margin_in_a_rotated_frame():
    frame = RegisteredFrame(None, (900, 900), SimilarityTransform(np.exp(0.5j)))
    area = SearchArea(frame.to_stabilized(450 + 450j), 5.5, np.empty(0, complex), 320)
    assert min(area.fit_viewport(frame, 0).size) >= 2 * MARGIN_RADII * 5.5


def test_overview_extends_a_stem_beyond_the_detail_window():
    detail = make_ideal_prediction(UPRIGHT, scale=0.5, center=80 + 45j)
    overview = make_ideal_prediction(UPRIGHT, slice(None, 150))
    stem = build_stem_graph(merge_predictions(detail, overview), UPRIGHT[-1]).trace_stem()
    assert stem.is_supported
    assert abs(stem.points[0] - UPRIGHT[0]) < 3
    assert np.abs(stem.points.real - 80).max() < 1
