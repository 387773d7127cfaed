import cv2
import numpy as np
import pytest

from plantweb.media import open_frames
from plantweb.media.array_frames import ArrayFrames
from plantweb.media.encoding import write_video
from plantweb.media.end_card import find_end_card


def draw_plant(wall_level, sway=0):
    image = np.full((240, 320, 3), wall_level, np.uint8)
    cv2.rectangle(image, (130, 190), (190, 239), (150, 80, 50), -1)
    cv2.line(image, (160, 190), (160 + sway, 70), (70, 160, 60), 4, cv2.LINE_AA)
    cv2.ellipse(image, (175 + sway, 70), (22, 9), -30, 0, 360, (70, 160, 60), -1)
    return image


def draw_card(background_level=0):
    image = np.full((240, 320, 3), background_level, np.uint8)
    cv2.putText(image, "made with", (40, 125), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (255 - background_level,) * 3, 3)
    return cv2.circle(image, (265, 115), 22, (250, 160, 20), -1)


def draw_swaying_plant(wall_level):
    return [draw_plant(wall_level, round(15 * np.sin(index / 3))) for index in range(20)]


def dim_image(image, gain):
    return cv2.convertScaleAbs(image, alpha=gain)


def transform_image(image, shift, degrees):
    motion = cv2.getRotationMatrix2D((160, 120), degrees, 1) + np.array([[0, 0, shift], [0, 0, -shift / 2]])
    return cv2.warpAffine(image, motion, (320, 240), borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("wall_level", [0, 90, 255])
@pytest.mark.parametrize(
    "ending",
    [[draw_card()] * 10, [draw_card(255)] * 4, [dim_image(draw_card(), index / 10) for index in range(1, 11)]],
    ids=["held", "white", "fade"],
)
def test_find_end_card_returns_first_card_frame(wall_level, ending, tmp_path):
    write_video(tmp_path / "clip.mp4", draw_swaying_plant(wall_level) + ending)
    assert find_end_card(open_frames(tmp_path / "clip.mp4")) == 20


def test_find_end_card_excludes_preceding_dark_frames():
    assert (
        find_end_card(ArrayFrames(draw_swaying_plant(90) + [dim_image(draw_plant(90), 0)] * 5 + [draw_card()] * 10))
        == 25
    )


ENDINGS = {
    "a still plant": lambda still: [still] * 10,
    "lights off": lambda still: [dim_image(still, 0.02)] * 10,
    "lights dimmed": lambda still: [dim_image(still, 0.5)] * 10,
    "a pilot lamp": lambda still: [cv2.circle(dim_image(still, 0), (40, 40), 5, (255, 0, 0), -1)] * 10,
    "only the pot is lit": lambda still: [np.where(still == (150, 80, 50), still, 0)] * 10,
    "lights on again": lambda still: [dim_image(still, 0)] * 10 + [still] * 10,
    "a passing card": lambda still: [draw_card()] * 3 + [still] * 10,
    "a bump": lambda still: [transform_image(still, 25, 2)] * 10,
    "a bump and less light": lambda still: [dim_image(transform_image(still, 40, 3), 0.7)] * 10,
    "a fall": lambda still: [transform_image(still, 60, 50)] * 10,
    "one odd frame": lambda still: [draw_card()],
    "a long second scene": lambda still: [draw_card()] * 60,
}


@pytest.mark.parametrize("wall_level", [0, 90, 255])
@pytest.mark.parametrize("ending", ENDINGS)
def test_find_end_card_ignores_other_endings(wall_level, ending):
    assert find_end_card(ArrayFrames(draw_swaying_plant(wall_level) + ENDINGS[ending](draw_plant(wall_level)))) is None


def test_find_end_card_ignores_single_image():
    assert find_end_card(ArrayFrames([draw_card()])) is None
