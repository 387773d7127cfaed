import cv2
import numpy as np
import pytest

from plantweb.geometry.transforms import SimilarityTransform, to_xy_array
from plantweb.media.array_frames import ArrayFrames
from plantweb.media.stabilization import CameraMotionEstimator
from plantweb.synthetic.shoots.geometry import draw_shoot, sample_shoot_shape
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

PROBES = np.array([100 + 100j, 540 + 100j, 320 + 400j])


@pytest.fixture(scope="module")
def images():
    scene = ShootScene((SyntheticPlant(240 + 380j), SyntheticPlant(470 + 380j, phase=0.3, seed=1)))
    return [scene.render_frame(frame) for frame in range(30)]


def warp_image(image, motion):
    return cv2.warpAffine(image, motion.to_matrix(), image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def estimate_motions(images, fixed_point=None):
    """Return `to_stabilized`, `is_dark` and `is_registered`, each as a tuple with a value per image."""
    frames = ArrayFrames([image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) for image in images])
    camera = CameraMotionEstimator(frames[0], frames.width, [], fixed_point)
    estimates = [(camera.to_stabilized, camera.is_dark, camera.is_registered)]
    for frame in frames.read(1):
        camera.update(frame, [])
        estimates.append((camera.to_stabilized, camera.is_dark, camera.is_registered))
    return zip(*estimates, strict=True)


def draw_texture(seed, shape=(480, 640)):
    texture = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 3)
    return (128 + 300 * texture).clip(0, 255).astype(np.uint8)


def add_noise(image, seed, sigma=3):
    return (image + np.random.default_rng(seed).normal(0, sigma, image.shape)).clip(0, 255).astype(np.uint8)


def draw_seedlings(growth_px, sway_px, base_y=440):
    """Draw five leafy seedlings of different heights on a plain backdrop. They grow and bend in unison."""
    image, fractions = np.full((480, 640), 190, np.uint8), np.linspace(0, 1, 21)
    for index, height in enumerate([110, 230, 150, 270, 190]):
        stem = 90 + 115 * index + sway_px * fractions**2 + 1j * (base_y - (height + growth_px) * fractions)
        cv2.polylines(image, [(16 * to_xy_array(stem)).astype(np.int32)], False, 50, 5, cv2.LINE_AA, 4)
        for side in -1, 1:
            leaf = stem[-1] + side * 16
            cv2.ellipse(image, ((leaf.real, leaf.imag), (34, 14), -25 * side), 50, cv2.FILLED, cv2.LINE_AA)
    return image


def create_motion(shift, angle_deg=0.0, zoom=1.0):
    """Return a rotation and zoom about the image's center, followed by `shift`."""
    factor = zoom * np.exp(1j * np.radians(angle_deg))
    return SimilarityTransform(factor, (320 + 240j) * (1 - factor) + shift)


def compute_max_error_px(motions, truths):
    return max(np.abs(motion(truth(PROBES)) - PROBES).max() for motion, truth in zip(motions, truths, strict=True))


def test_similarity_transform_composes_and_inverts():
    first, second = SimilarityTransform(2j, 1), SimilarityTransform(1, 3j)
    assert first.compose(second)(1) == 1 + 5j
    assert first.invert()(first(4 + 2j)) == 4 + 2j
    assert (first.to_matrix() @ [1, 0, 1]).tolist() == [1, 2]


def test_estimator_reports_identity_despite_sway_and_fading_light(images):
    motions, *_ = estimate_motions(
        [(image * (1 - 0.02 * index)).astype(np.uint8) for index, image in enumerate(images)]
    )
    assert set(motions) == {SimilarityTransform()}


@pytest.mark.parametrize(
    "bump",
    [
        SimilarityTransform(1, 3 - 2j),
        SimilarityTransform(1, 45 + 25j),
        SimilarityTransform(np.exp(0.27j), 70 - 75j),
        SimilarityTransform(1.01 * np.exp(0.03j), 12 - 9j),
    ],
)
def test_estimator_recovers_bump(images, bump):
    truths = [bump if index >= 10 else SimilarityTransform() for index in range(len(images))]
    motions, *_ = estimate_motions(list(map(warp_image, images, truths, strict=False)))
    assert compute_max_error_px(motions, truths) < 1


def test_estimator_recovers_drift_and_shake(images):
    shake = np.random.default_rng(0).normal(0, 2, (len(images), 2)) @ [1, 1j]
    truths = [SimilarityTransform(1, 0.15j * index + shake[index] * (15 < index < 20)) for index in range(len(images))]
    motions, *_ = estimate_motions(list(map(warp_image, images, truths, strict=False)))
    assert compute_max_error_px(motions, truths) < 1


def test_estimator_detects_darkness_and_bump_during_it(images):
    bump = SimilarityTransform(1, 20 + 8j)
    dark_images = [np.random.default_rng(index).integers(0, 6, images[0].shape, np.uint8) for index in range(8)]
    motions, is_dark, _ = estimate_motions([*images[:5], *dark_images, warp_image(images[6], bump)])
    assert is_dark == (False,) * 5 + (True,) * 8 + (False,)
    assert compute_max_error_px(motions[-1:], [bump]) < 1


@pytest.mark.parametrize(
    ("width", "bump"),
    [(640, SimilarityTransform()), (400, SimilarityTransform()), (640, SimilarityTransform(1, 20 + 8j))],
)
def test_estimator_recognizes_scene_after_occlusion(images, width, bump):
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(480, 720)), (0, 0), 3)
    covered = [image.copy() for image in images[5:17]]
    for index, image in enumerate(covered):
        image[:, :width] = (128 + 300 * texture[:, 6 * index : 6 * index + width, None]).clip(0, 255)
    motions, *_ = estimate_motions([*images[:5], *covered, *(warp_image(image, bump) for image in images[17:])])
    assert compute_max_error_px(motions[17:], [bump] * 13) < 1


def test_estimator_ignores_single_stem_on_blank_background():
    plant, images = SyntheticPlant(320 + 470j, length=380, sway_deg=12), []
    for frame in range(25):
        images.append(np.zeros((480, 640, 3), np.uint8))
        shoot = sample_shoot_shape(np.random.default_rng(3), "flowering", np.array([110.0, 180, 70]))
        draw_shoot(images[-1], shoot, plant.compute_centerline(frame), 12)
    motions, *_ = estimate_motions(images)
    assert compute_max_error_px(motions, [SimilarityTransform()] * 25) < 1


def draw_seedling_series(growth_px, sway_px, base_y):
    return [add_noise(draw_seedlings(growth_px * step, sway_px * np.sin(step / 2), base_y), step) for step in range(12)]


@pytest.mark.parametrize(("growth_px", "sway_px"), [(1, 0), (4, 0), (14, 0), (0, 8), (0, 50), (3, 25)])
def test_estimator_ignores_plants_moving_in_unison_on_plain_backdrop(growth_px, sway_px):
    motions, _, is_registered = estimate_motions(draw_seedling_series(growth_px, sway_px, base_y=440))
    assert set(motions) == {SimilarityTransform()}
    assert all(is_registered)


@pytest.mark.parametrize(
    ("growth_px", "sway_px"),
    [
        *[(1, 0), (4, 0), (14, 0), (0, 8), (0, 50)],
        pytest.param(3, 25, marks=pytest.mark.xfail(strict=True, reason="One step fits a rotation of the whole scene")),
    ],
)
def test_estimator_ignores_plants_whose_bases_are_outside_frame(growth_px, sway_px):
    motions, *_ = estimate_motions(draw_seedling_series(growth_px, sway_px, base_y=500))
    assert set(motions) == {SimilarityTransform()}


@pytest.mark.parametrize("bump", [create_motion(26 - 19j), create_motion(-40 + 10j, 8)])
def test_estimator_recovers_bump_from_plants_on_plain_backdrop(bump):
    truths = [SimilarityTransform()] * 6 + [bump] * 6
    images = [add_noise(warp_image(draw_seedlings(0.5 * step, 0), truths[step]), step) for step in range(12)]
    motions, *_ = estimate_motions(images)
    assert compute_max_error_px(motions, truths) < 1


@pytest.mark.parametrize("seed", range(3))
def test_estimator_registers_hand_held_series(images, seed):
    generator = np.random.default_rng(seed)
    truths = [SimilarityTransform()] + [
        create_motion(
            complex(*generator.uniform(-50, 50, 2)), generator.uniform(-10, 10), generator.uniform(0.88, 1.12)
        )
        for _ in range(5)
    ]
    series = [
        cv2.convertScaleAbs(warp_image(image, truth), alpha=generator.uniform(0.5, 1.2))
        for image, truth in zip(images[::5], truths, strict=True)
    ]
    motions, _, is_registered = estimate_motions(series)
    assert compute_max_error_px(motions, truths) < 1
    assert all(is_registered)


def test_estimator_recovers_bump_despite_static_caption(images):
    truths = [SimilarityTransform()] * 3 + [create_motion(24 + 14j)] * 3
    captioned = [
        cv2.putText(warp_image(image, truth), "2024-05-01 12:00", (10, 30), 0, 1, (255, 255, 255), 2)
        for image, truth in zip(images, truths, strict=False)
    ]
    motions, *_ = estimate_motions(captioned)
    assert compute_max_error_px(motions, truths) < 1


@pytest.mark.parametrize("step_px", [12, 60])
@pytest.mark.parametrize("is_plain", [False, True])
def test_estimator_ignores_hand_crossing_scene(is_plain, step_px):
    scene, hand = draw_seedlings(0, 0) if is_plain else draw_texture(0), draw_texture(1, (380, 260))
    crossed = []
    for left in range(0, 901, step_px):
        canvas = np.pad(scene, [(0, 0), (260, 260)])
        canvas[100:, left : left + 260] = hand
        crossed.append(canvas[:, 260:-260].copy())
    motions, *_ = estimate_motions(crossed)
    assert set(motions) == {SimilarityTransform()}


def test_estimator_flags_scene_change_and_tracks_new_scene():
    bump = create_motion(15 - 6j)
    images = [draw_texture(0), draw_texture(0), draw_texture(1), draw_texture(1), warp_image(draw_texture(1), bump)]
    motions, _, is_registered = estimate_motions(images)
    assert is_registered == (True, True, False, True, True)
    assert compute_max_error_px(motions, [SimilarityTransform()] * 4 + [bump]) < 0.5


@pytest.mark.parametrize("fixed_point", [None, 3 + 2j])
@pytest.mark.parametrize(
    ("shape", "level", "sigma"),
    [
        ((480, 640), 0, 0),
        ((480, 640), 200, 0),
        ((480, 640), 30, 6),
        ((240, 320), 120, 10),
        ((8, 8), 120, 10),
        ((4, 900), 120, 10),
    ],
)
def test_estimator_registers_blank_scene(shape, level, sigma, fixed_point):
    images = [add_noise(np.full(shape, level), seed, sigma) for seed in range(5)]
    motions, _, is_registered = estimate_motions(images, fixed_point)
    assert set(motions) == {SimilarityTransform()}
    assert all(is_registered)


def draw_marker_scene(background_shift_px):
    """Draw a static marker at (120, 100) on a plain card, in front of a texture that has moved."""
    image = np.roll(draw_texture(0), background_shift_px, 1)
    image[30:170, 50:190] = 220
    return cv2.putText(image, "A4", (102, 110), 0, 1, 30, 2, cv2.LINE_AA)


@pytest.mark.parametrize("bump", [create_motion(0), create_motion(3 - 2j), create_motion(70 + 45j)])
def test_estimator_measures_motion_at_fixed_point_only(bump):
    truths = [SimilarityTransform()] * 4 + [bump] * 4
    images = [add_noise(warp_image(draw_marker_scene(7 * step), truths[step]), step) for step in range(8)]
    motions, _, is_registered = estimate_motions(images, 120 + 100j)
    assert compute_max_error_px(motions, truths) < 0.5
    assert all(is_registered)


def test_estimator_flags_frames_in_which_fixed_point_is_hidden():
    scene, bump = draw_marker_scene(0), create_motion(30 + 12j)
    hidden = scene.copy()
    hidden[40:160, 60:180] = draw_texture(1, (120, 120))
    images = [scene, scene, hidden, warp_image(hidden, bump), warp_image(hidden, bump), warp_image(scene, bump)]
    motions, _, is_registered = estimate_motions(images, 120 + 100j)
    assert is_registered == (True, True, False, False, False, True)
    assert compute_max_error_px(motions, [SimilarityTransform()] * 5 + [bump]) < 0.5
