import numpy as np
from pytest import approx

from plantweb.geometry.transforms import (
    SimilarityTransform,
    make_scale_matrix,
    make_scale_transform,
    to_complex_points,
    to_frame_px,
    to_stabilized_px,
    to_xy_array,
    transform_complex_points,
)

POINTS = np.array([1 + 2j, -3 + 0.5j])


def test_to_complex_points_accepts_any_dtype_and_memory_order():
    for dtype in (int, np.float32, float):
        assert to_complex_points(np.array([[1, 3], [2, 4]], dtype).T).tolist() == [1 + 2j, 3 + 4j]
    assert to_complex_points(to_xy_array(POINTS[None])).tolist() == [POINTS.tolist()]


def test_transform_representations_agree_and_invert():
    transform, expected = SimilarityTransform(2j, 5), np.array([1 + 2j, 4 - 6j])
    matrix = transform.to_matrix()
    assert transform(POINTS) == approx(expected)
    assert transform_complex_points(matrix, POINTS) == approx(expected)
    assert to_stabilized_px(matrix, to_xy_array(POINTS)) == approx(to_xy_array(expected))
    assert to_frame_px(matrix, to_xy_array(expected)) == approx(to_xy_array(POINTS))
    assert transform.compose(transform.invert())(POINTS) == approx(POINTS)


def test_scaling_keeps_image_corner_fixed():
    corner = np.array(-0.5 - 0.5j)
    assert transform_complex_points(make_scale_matrix(2, 3), corner) == corner
    assert make_scale_transform(4, origin=10j)(corner) == corner + 10j
