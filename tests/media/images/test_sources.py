import shutil
from datetime import datetime

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from plantweb.errors import InputError
from plantweb.media.images.image_file import read_image_pages
from plantweb.media.images.sources import ImageSource, scan_directory, scan_zip


@pytest.mark.parametrize("is_zip", [False, True])
def test_listing_names_every_skipped_file(is_zip, tmp_path):
    (directory := tmp_path / "series" / "thumbnails").mkdir(parents=True)
    directory = directory.parent
    image_names = ["1.jpg", "2.JPG", "3", "4.dat", "5.png"]
    for name in [*image_names, "1.jpg.bak", "2.THM", "thumbnails/1.jpg", "._1.jpg"]:
        Image.new("RGB", (8, 8)).save(directory / name, "JPEG")
    for name in ("notes.txt", "clip.mp4", ".DS_Store", "Thumbs.db"):
        (directory / name).write_text("text")

    if is_zip:
        shutil.make_archive(str(directory), "zip", directory)
    listing = scan_zip(tmp_path / "series.zip") if is_zip else scan_directory(directory)

    assert [source.name for source in listing.sources] == image_names
    assert dict(listing.skipped) == {
        "1.jpg.bak": "sidecar",
        "2.THM": "sidecar",
        "clip.mp4": "video",
        "notes.txt": "not_image",
        "thumbnails/1.jpg" if is_zip else "thumbnails/": "subdirectory",
    }
    (finding,) = listing.findings
    assert all(file.name in finding.message for file in listing.skipped)


@pytest.mark.parametrize(
    ("name", "options"), [("a.bmp", {}), ("a.webp", {"lossless": True}), ("lossy.webp", {"quality": 100})]
)
def test_bmp_and_webp_are_decoded(name, options, tmp_path, generate_images):
    (image,) = generate_images(1)
    Image.fromarray(image).save(path := tmp_path / name, **options)
    (page,) = read_image_pages(ImageSource.from_path(name, path))
    assert np.abs(page.decode()[..., ::-1] - image.astype(int)).mean() < (6 if "quality" in options else 1e-9)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut short"):
        read_image_pages(ImageSource.from_path(name, path))[0].decode()


def test_webp_exif_is_applied(tmp_path, generate_images):
    (image,), exif = generate_images(1), Image.Exif()
    exif[Base.Orientation] = 6
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = "2025:03:01 10:00:00"
    Image.fromarray(image).save(path := tmp_path / "a.webp", lossless=True, exif=exif)
    (page,) = read_image_pages(ImageSource.from_path(path.name, path))
    assert page.exif.captured_at == datetime(2025, 3, 1, 10)
    assert np.array_equal(page.decode()[..., ::-1], np.rot90(image, -1))
