import shutil
import zipfile

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

from plantweb.errors import InputError
from plantweb.media import open_frames
from plantweb.media.images.image_file import ImagePage

pillow_heif.register_heif_opener()


def save_image(path, level, size=(48, 32), **exif_fields):
    """Write a uniform image that is identifiable by its `level`."""
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in exif_fields.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (level,) * 3).save(path, exif=exif.tobytes())


def get_gray_levels(frames):
    return [round(frame.rgb().mean(), -1) for frame in frames]


@pytest.mark.parametrize("in_zip", [False, True])
def test_sequence_has_natural_order_and_excludes_other_files(in_zip, tmp_path):
    series = tmp_path / "upload" / "bean"
    for name, level in [("Bean10.JPG", 30), ("bean2.png", 20), ("bean1.Tiff", 10), ("bean11.heic", 40)]:
        save_image(series / name, level)
    save_image(series / "thumbnails" / "bean1.jpg", 99, (8, 8))
    for name in ["._bean2.png", ".DS_Store", "Thumbs.db", "desktop.ini", "notes.txt", "../__MACOSX/bean2.png"]:
        (series / name).resolve().parent.mkdir(exist_ok=True)
        (series / name).write_bytes(b"clutter")
    path = tmp_path / "upload"
    if in_zip:
        shutil.make_archive(path, "zip", path)
        path = path.with_suffix(".zip")

    frames = open_frames(path)

    assert (frames.width, frames.height, len(frames), frames.times_s) == (48, 32, 4, None)
    assert get_gray_levels(frames) == [10, 20, 30, 40]
    assert get_gray_levels(frames.read_backwards(2)) == [30, 20, 10]
    assert [frame.index for frame in frames.read(1, 3)] == [1, 2]


@pytest.mark.parametrize("in_zip", [False, True])
def test_open_frames_rejects_stray_image_beside_series_directory(in_zip, tmp_path):
    for name in ["ruler.jpg", "bean/1.jpg", "bean/2.jpg", "bean/3.jpg"]:
        save_image(tmp_path / "upload" / name, 10)
    path = tmp_path / "upload"
    if in_zip:
        shutil.make_archive(path, "zip", path)
        path = path.with_suffix(".zip")
    with pytest.raises(InputError, match=r"ruler\.jpg or the 3 photos in bean"):
        open_frames(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic"])
def test_capture_times_determine_order(suffix, tmp_path):
    save_image(tmp_path / f"IMG_9999{suffix}", 10, DateTimeOriginal="2024:01:01 23:59:00", SubsecTimeOriginal="25")
    save_image(tmp_path / f"IMG_0001{suffix}", 20, DateTimeOriginal="2024:01:01 23:59:00", SubsecTimeOriginal="750")
    save_image(tmp_path / f"IMG_0002{suffix}", 30, DateTimeOriginal="2024:01:02 00:01:00")
    frames = open_frames(tmp_path)
    assert get_gray_levels(frames) == [10, 20, 30]
    assert frames.times_s.tolist() == [0, 0.5, 119.75]


def test_utc_offset_preserves_order_across_daylight_saving_change(tmp_path):
    save_image(tmp_path / "b.jpg", 10, DateTimeOriginal="2024:10:27 02:50:00", OffsetTimeOriginal="+02:00")
    save_image(tmp_path / "a.jpg", 20, DateTimeOriginal="2024:10:27 02:00:00", OffsetTimeOriginal="+01:00")
    frames = open_frames(tmp_path)
    assert (get_gray_levels(frames), frames.times_s.tolist()) == ([10, 20], [0, 600])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic"])
@pytest.mark.parametrize("code", range(1, 9))
def test_frames_apply_exif_orientation(suffix, code, tmp_path, generate_images):
    image = Image.fromarray(generate_images(1)[0])
    image.getexif()[Base.Orientation] = code
    expected = np.array(ImageOps.exif_transpose(image))
    image.save(tmp_path / f"a{suffix}", exif=image.getexif().tobytes(), **({} if suffix == ".tif" else {"quality": 95}))

    frames = open_frames(tmp_path / f"a{suffix}")

    assert (frames.height, frames.width) == expected.shape[:2]
    assert cv2.absdiff(frames[0].rgb(), expected).mean() < 10
    assert np.array_equal(frames[0].region(3, 8, 40, 31), frames[0].rgb()[8:31, 3:40])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("white_level", [4095, 65535])
@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_16_bit_sequence_has_one_white_level(suffix, white_level, shape, tmp_path):
    for index, level in enumerate([10, 100, 250]):
        cv2.imwrite(str(tmp_path / f"{index}{suffix}"), np.full(shape, level * white_level // 255, np.uint16))
    assert [frame.rgb()[0, 0].tolist() for frame in open_frames(tmp_path)] == [[10] * 3, [100] * 3, [250] * 3]


@pytest.mark.parametrize("in_zip", [False, True])
def test_each_tiff_page_is_a_frame(in_zip, tmp_path):
    path = tmp_path / "stack.tif"
    cv2.imwritemulti(str(path), [np.full((8, 12), level * 257, np.uint16) for level in range(10, 130, 10)])
    if in_zip:
        with zipfile.ZipFile(path := tmp_path / "stack.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(tmp_path / "stack.tif", "stack.tif")
    assert get_gray_levels(open_frames(path)) == list(range(10, 130, 10))


def test_each_jpeg_is_decoded_once_at_reduced_size(tmp_path, monkeypatch):
    for index in range(6):
        save_image(tmp_path / f"{index}.jpg", 100, (640, 480))
    frames = open_frames(tmp_path)  # which compares a few thumbnails
    reductions, decode = [], ImagePage.decode
    monkeypatch.setattr(
        ImagePage, "decode", lambda page, reduction: reductions.append(reduction) or decode(page, reduction)
    )
    assert {frame.grey(150).shape for frame in frames} == {(112, 150)}
    assert reductions == [4] * 6


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic"])
@pytest.mark.parametrize(("retained_fraction", "cause"), [(0, "empty"), (0.02, "cut short"), (0.8, "cut short")])
def test_error_names_truncated_image(suffix, retained_fraction, cause, tmp_path, generate_images):
    for index, image in enumerate(generate_images(3)):
        Image.fromarray(image).save(tmp_path / f"{index}{suffix}")
    data = (tmp_path / f"1{suffix}").read_bytes()
    (tmp_path / f"1{suffix}").write_bytes(data[: round(len(data) * retained_fraction)])
    with pytest.raises(InputError, match=f"1{suffix} is {cause}"):
        get_gray_levels(open_frames(tmp_path))


def test_iteration_continues_past_unreadable_image(tmp_path, generate_images):
    with zipfile.ZipFile(tmp_path / "series.zip", "w") as archive:
        for index, image in enumerate(generate_images(5)):
            data = cv2.imencode(".jpg", image)[1].tobytes()
            archive.writestr(f"{index}.jpg", data[:-500] if index == 2 else data)
    unreadable = []
    for frame in open_frames(tmp_path / "series.zip"):
        try:
            frame.rgb()
        except InputError:
            unreadable.append(frame.index)
    assert (unreadable, frame.index) == ([2], 4)


def test_error_names_image_of_different_size(tmp_path):
    for name, size in [("1.jpg", (32, 48)), ("2.jpg", (48, 32)), ("3.jpg", (48, 32))]:
        save_image(tmp_path / name, 10, size)
    with pytest.raises(InputError, match=r"1\.jpg is 32 x 48"):
        open_frames(tmp_path)


def test_keep_unreadable_retains_index_and_time(tmp_path):
    for index in range(4):
        save_image(tmp_path / f"{index}.jpg", 50 * index, DateTimeOriginal=f"2024:01:01 1{index}:00:00")
    (tmp_path / "2.jpg").write_bytes(b"")
    frames = open_frames(tmp_path, keep_unreadable=True)
    assert frames.names == ["0.jpg", "1.jpg", "2.jpg", "3.jpg"]
    assert frames.times_s.tolist() == [0, 3600, 7200, 10800]
    assert get_gray_levels([frames[1], frames[3]]) == [50, 150]
    for read_damaged in (lambda: frames[2].grey(), lambda: open_frames(tmp_path / "2.jpg", keep_unreadable=True)):
        with pytest.raises(InputError, match="empty"):
            read_damaged()
