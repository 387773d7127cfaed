import pickle
import shutil
from datetime import datetime, timedelta

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from plantweb.media.loader import open_with_new_timeline, open_with_stored_timeline
from plantweb.model.timeline import SeveralSeriesError, TimelineOptions

START = datetime(2025, 3, 1, 10)
NAMES = [f"IMG_{index:04}.JPG" for index in range(8)]


def draw_shoot(step):
    """Return a gray image, 160 x 120 px, whose brightest point is the tip, at (50, 90 - 4 * step)."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(50, 25, (120, 160)), (0, 0), 2).astype(np.uint8)
    cv2.line(texture, (50, 115), (50, 90 - 4 * step), 150, 2)
    return cv2.circle(texture, (50, 90 - 4 * step), 3, 255, -1)


def draw_root(seed):
    """Return the image of a root of random length and shape, on a rig that all seeds share."""
    rng = np.random.default_rng(seed)
    image = cv2.rectangle(np.full((240, 200), 60, np.uint8), (4, 4), (195, 235), 10, 6)
    for _ in range(rng.integers(2, 6)):
        steps = np.cumsum(rng.normal(0, 1.5, (rng.integers(8, 20), 2)), axis=0) + np.array([rng.normal(0, 4), 9])
        cv2.polylines(image, [np.int32(np.cumsum(steps, axis=0) + np.array([100, 10]))], False, 220, 2)
    return image


def save_image(path, image, hours=None, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    if hours is not None:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{START + timedelta(hours=hours):%Y:%m:%d %H:%M:%S}"
    Image.fromarray(image).save(path, exif=exif, quality=90)


def save_series(directory, names=NAMES, has_times=True, start_hours=0):
    for step, name in enumerate(names):
        save_image(directory / name, draw_shoot(step), start_hours + step if has_times else None)


def read_timeline(path, *assumptions, files=None):
    return open_with_new_timeline(path, TimelineOptions(assumptions, files))[1]


def get_tip_steps(frames):
    tips = [np.argwhere(frame.grey() > 220).mean(axis=0) for frame in frames]
    assert [round(x) for _, x in tips] == [50] * len(frames)
    return [round((90 - y) / 4) for y, _ in tips]


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        *("IMG_E0004.JPG", "IMG_0004-edited.jpg", "IMG_0004 (1).JPG", "IMG_0004 copy.JPG", "IMG_0004 - Copy (2).JPG"),
        *("Copy of IMG_0004.JPG", "IMG_0004.jpeg", "IMG_0004 2.JPG", "IMG_0004_1.JPG", "IMG_0004b.JPG"),
    ],
)
def test_copy_is_left_out_and_named(tmp_path, name, has_times):
    save_series(tmp_path, has_times=has_times)
    shutil.copy(tmp_path / NAMES[4], tmp_path / name)
    timeline = read_timeline(tmp_path)
    assert timeline.names == tuple(NAMES) and name in timeline.findings[0].message
    assert timeline.times_s == (tuple(range(0, 8 * 3600, 3600)) if has_times else None)
    assert read_timeline(tmp_path, "every-frame").frame_count == 9


@pytest.mark.parametrize(
    ("name", "hours"), [("IMG_0004-2.JPG", 4), ("figure.jpg", 4), ("IMG_0004_v2.JPG", None), ("IMG_E0007.JPG", 50)]
)
def test_edited_copy_is_left_out(tmp_path, name, hours):
    save_series(tmp_path)
    save_image(tmp_path / name, draw_shoot(4) // 2, hours)
    timeline = read_timeline(tmp_path)
    assert timeline.names == tuple(NAMES) and timeline.times_s == tuple(range(0, 8 * 3600, 3600))


@pytest.mark.parametrize("pattern", ["IMG_{counter:04}.JPG", "{plant}_{day:03}.jpg"])
def test_plants_photographed_in_turn_raise_with_groups(tmp_path, pattern):
    names = [[pattern.format(counter=2 * day + plant, plant=plant, day=day) for day in range(4)] for plant in (1, 2)]
    for plant, day in np.ndindex(2, 4):
        save_image(tmp_path / names[plant][day], draw_root(plant), 24 * day + plant / 60)
    with pytest.raises(SeveralSeriesError) as raised:
        read_timeline(tmp_path)
    assert [list(group.files) for group in raised.value.groups] == names


def test_sessions_of_one_plant_remain_one_series(tmp_path):
    for step, name in enumerate(NAMES):
        save_image(tmp_path / name, draw_shoot(step), 24 * (step // 2) + step % 2 / 60)
    assert read_timeline(tmp_path).names == tuple(NAMES)


def test_cropped_edit_and_renamed_duplicate_are_left_out(tmp_path):
    save_series(tmp_path)
    save_image(tmp_path / "IMG_E0002.JPG", draw_shoot(2)[10:, 10:], 2)
    shutil.copy(tmp_path / NAMES[5], tmp_path / "for the report.JPG")
    assert read_timeline(tmp_path).names == tuple(NAMES)


@pytest.mark.parametrize(
    "names",
    [
        ["plant.jpg", *(f"plant ({number}).jpg" for number in range(1, 12))],
        ["IMG_0001.JPG", "IMG_E0002.JPG", "IMG_0003.JPG", "IMG_0003 (1).JPG"],
        ["100APPLE/IMG_9998.JPG", "100APPLE/IMG_9999.JPG", "101APPLE/IMG_0001.JPG", "101APPLE/IMG_0002.JPG"],
        ["wheat_crop1.jpg", "wheat_crop2.jpg", "wheat_crop3.jpg"],
        ["day1/1.jpg", "day1/2.jpg", "day2/1.jpg", "day2/2.jpg"],
        ["01_Morning.jpg", "01_Evening.jpg", "02_Morning.jpg", "02_Evening.jpg"],
        ["before_1.jpg", "before_2.jpg", "before_3.jpg", "later_4.jpg", "later_5.jpg"],
    ],
)
@pytest.mark.parametrize("has_times", [True, False])
def test_distinct_images_remain_one_series(tmp_path, names, has_times):
    save_series(tmp_path, names, has_times)
    assert read_timeline(tmp_path).names == tuple(names)


@pytest.mark.parametrize(
    "tags", ["11113333", "11166666", "61111111", "18181818", "11111112"], ids=lambda tags: f"tags {tags}"
)
def test_orientation_tag_of_fixed_camera_is_overridden(tmp_path, tags):
    for step, tag in enumerate(tags):
        save_image(tmp_path / NAMES[step], draw_shoot(step), step, int(tag))
    frames, timeline = open_with_new_timeline(tmp_path, TimelineOptions())
    assert get_tip_steps(frames) == get_tip_steps(open_with_stored_timeline(tmp_path, timeline)) == list(range(8))


def test_orientation_tag_of_fixed_camera_is_overridden_in_heic(tmp_path):
    for step, tag in enumerate([1, 1, 6, 3]):
        exif = Image.Exif()
        exif[Base.Orientation] = tag
        image = pillow_heif.from_pillow(Image.fromarray(draw_shoot(step)).convert("RGB"))
        image.save(tmp_path / f"{step}.heic", exif=exif.tobytes())
    assert get_tip_steps(open_with_new_timeline(tmp_path, TimelineOptions())[0]) == [0, 1, 2, 3]


@pytest.mark.parametrize(("tag", "quarter_turns"), [(3, 2), (6, 1)])
def test_orientation_tag_of_turned_camera_is_kept(tmp_path, tag, quarter_turns):
    save_series(tmp_path, NAMES[:4])
    for step in range(4, 8):
        save_image(tmp_path / NAMES[step], np.rot90(draw_shoot(step), quarter_turns), step, tag)
    frames, timeline = open_with_new_timeline(tmp_path, TimelineOptions())
    assert not timeline.orientations and get_tip_steps(frames) == list(range(8))


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize(
    ("pattern", "labels"),
    [
        ("{label}/IMG_{step:04}.JPG", ["Pot1", "Pot2"]),
        ("{label}/{step}.jpg", ["1", "2"]),
        ("{label}_{step:03}.jpg", ["mutant", "WT"]),
        ("day{step}/{label}.jpg", ["plate1", "plate2"]),
        ("{label}_day{step}.jpg", ["A", "B"]),
    ],
)
def test_series_that_overlap_in_time_raise_with_groups(tmp_path, pattern, labels, has_times):
    names = {label: tuple(pattern.format(label=label, step=step) for step in range(4)) for label in labels}
    for index, label in enumerate(labels):
        save_series(tmp_path, names[label], has_times, index / 60)
    with pytest.raises(SeveralSeriesError, match=f"{labels[0]}.*--assume one-series") as raised:
        read_timeline(tmp_path)
    groups = pickle.loads(pickle.dumps(raised.value)).groups
    assert {group.label: group.files for group in groups} == names
    assert read_timeline(tmp_path, files=groups[1].files).names == names[labels[1]]
    assert read_timeline(tmp_path, "one-series").frame_count == 8


def test_unrelated_images_raise_with_one_group_each(tmp_path):
    for index in range(10):
        save_image(tmp_path / f"{index}.png", draw_root(index))
    with pytest.raises(SeveralSeriesError, match="unrelated") as raised:
        read_timeline(tmp_path)
    assert [group.files for group in raised.value.groups] == [(f"{index}.png",) for index in range(10)]
    assert read_timeline(tmp_path, "one-series").frame_count == 10


@pytest.mark.parametrize("disturbance", ["dark", "flipped", "shifted"])
def test_disturbed_series_is_accepted(tmp_path, disturbance):
    rng = np.random.default_rng(0)
    for index in range(10):
        image = draw_root(0)
        if index % 2:
            image = {
                "dark": rng.integers(0, 12, image.shape, np.uint8),
                "flipped": image[::-1],
                "shifted": np.roll(image, rng.integers(-25, 25, 2), (0, 1)),
            }[disturbance]
        save_image(tmp_path / f"{index}.png", image)
    assert read_timeline(tmp_path).frame_count == 10
