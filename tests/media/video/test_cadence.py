import cv2
import numpy as np
import pytest

from plantweb.errors import InputError
from plantweb.media.video.cadence import detect_capture_sequence

MJPEG = {"codec": "mjpeg", "pix_fmt": "yuvj420p", "options": {"qmax": "4"}}


TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 25, (192, 128)), (0, 0), 2)


def draw_photo(step, rise_px=4.0, noise_level=0, brightness=1.0):
    image = np.clip(60 + TEXTURE, 0, 255).astype(np.uint8)
    tip = 60, round(180 - rise_px * step)
    cv2.circle(cv2.line(image, (60, 190), tip, 170, 3, cv2.LINE_AA), tip, 6, 200, -1, cv2.LINE_AA)
    noise = cv2.GaussianBlur(np.random.default_rng(step + 1).normal(0, 3 * noise_level, image.shape), (0, 0), 1)
    return np.dstack([np.clip(image * brightness + noise, 0, 255).astype(np.uint8)] * 3)


@pytest.fixture
def detect_sequence(tmp_path, encode_video, open_video):
    def detect_sequence(images, name="a.mp4", **settings):
        return detect_capture_sequence(open_video(encode_video(tmp_path / name, images, **settings)))

    return detect_sequence


@pytest.mark.parametrize(
    ("period", "offset"), [(1.2, 0), (1.25, 1), (1.5, 0), (2, 1), (2.5, 0), (2.5, 1), (3, 2), (30 / 7, 1), (25, 0)]
)
def test_repeats_are_removed(period, offset, detect_sequence):
    photos = [draw_photo(step) for step in range(40 if period < 10 else 8)]
    steps = ((np.arange(offset, int(len(photos) * period)) + 1e-9) / period).astype(int)
    sequence = detect_sequence([photos[step] for step in steps])
    assert steps[list(sequence.source_indices)].tolist() == np.unique(steps).tolist()
    assert sequence.steps == tuple(range(len(sequence.source_indices)))
    assert [sequence.get_frame_index(index) for index in range(len(steps))] == (steps - steps[0]).tolist()


@pytest.mark.parametrize(("name", "settings"), [("a.mp4", {"options": {"g": "10"}}), ("a.avi", MJPEG)])
def test_repeats_of_slow_plant_are_found_by_sensor_noise(name, settings, detect_sequence):
    photos = [draw_photo(step, 0.3, noise_level=4) for step in range(20)]
    sequence = detect_sequence([photo for photo in photos for _ in range(3)], name, **settings)
    assert sequence.source_indices == tuple(range(0, 60, 3))


def test_photos_in_dark_night_and_end_card_are_retained(detect_sequence):
    photos = [draw_photo(step, brightness=0 if 10 <= step < 18 else 1) for step in range(30)]
    card = cv2.putText(np.full_like(photos[0], 255), "LOGO", (10, 100), 0, 1.2, (200, 0, 0), 4)
    sequence = detect_sequence([photo for photo in photos for _ in range(2)] + [card] * 5)
    assert sequence.source_indices == (*range(0, 60, 2), *range(60, 65))


ORDINARY_CLIPS = {
    "moving": lambda index: draw_photo(index, 2),
    "still": lambda index: draw_photo(0),
    "still with noise": lambda index: draw_photo(index, 0, noise_level=2),
    "a pixel every third frame": lambda index: draw_photo(index, 1 / 3),
    "slow with noise": lambda index: draw_photo(index, 0.2, noise_level=1),
    "dark nights": lambda index: draw_photo(index, 0.1, brightness=index // 6 % 2),
    "dim nights": lambda index: draw_photo(index, 0.3, brightness=1 - 0.2 * (index // 12 % 2)),
    "pause": lambda index: draw_photo(min(index, 20) + max(index - 55, 0)),
    "scattered repeats": lambda index: draw_photo(index // 5 * 4 + max(index % 5 - 1, 0) - index // 7, 3),
}


@pytest.mark.parametrize("clip", ORDINARY_CLIPS)
@pytest.mark.parametrize("options", [{"crf": "20"}, {"crf": "35", "g": "6"}], ids=["fine", "coarse"])
def test_ordinary_clip_is_unchanged(clip, options, detect_sequence):
    assert detect_sequence([ORDINARY_CLIPS[clip](index) for index in range(72)], options=options) is None


def test_repeats_are_found_while_rate_control_settles(detect_sequence):
    images = [draw_photo(index // 2, brightness=1 + 0.02 * (index % 2) * (index < 10)) for index in range(40)]
    assert detect_sequence(images, "a.avi", **MJPEG).source_indices == tuple(range(0, 40, 2))


def test_repeats_of_first_photo_count_as_evidence(detect_sequence):
    assert len(detect_sequence([draw_photo(int(index / 1.25)) for index in range(25)]).source_indices) == 20


@pytest.mark.parametrize(("min_count", "max_count"), [(2, 7), (1, 3)])
def test_irregular_repeats_are_rejected(min_count, max_count, detect_sequence):
    counts = np.random.default_rng(0).integers(min_count, max_count + 1, 20)
    with pytest.raises(InputError, match=f"repeats each photo for {min_count} to {max_count} frames"):
        detect_sequence([draw_photo(step) for step, count in enumerate(counts) for _ in range(count)])


@pytest.mark.parametrize(
    ("name", "settings"), [("a.mp4", {}), ("a.mkv", {}), ("a.ts", {}), ("a.avi", MJPEG), ("b-frames.avi", {})]
)
@pytest.mark.parametrize("dropped", [{8, 9, 10, 11, 20}, set(range(4, 25, 5))], ids=["scattered", "periodic"])
def test_dropped_frames_retain_their_steps(name, settings, dropped, detect_sequence):
    steps = [step for step in range(32) if step not in dropped]
    sequence = detect_sequence([draw_photo(step) for step in steps], name, times=steps, **settings)
    assert (sequence.source_indices, sequence.steps) == (tuple(range(len(steps))), tuple(steps))


@pytest.mark.parametrize(
    "intervals",
    [[30, 31, 29, 33, 30, 47, 30, 62, 28] * 3, [1] * 16 + [2] * 11, [1, 1, 1, 1, 2] * 5, [2, 3] * 12, [1] * 20 + [30]],
    ids=["jitter", "low light", "rate conversion", "pulldown", "held last frame"],
)
def test_variable_frame_rate_is_not_a_drop(intervals, detect_sequence):
    times = np.cumsum([0, *intervals]).tolist()
    assert detect_sequence([draw_photo(step) for step in range(len(times))], times=times) is None
