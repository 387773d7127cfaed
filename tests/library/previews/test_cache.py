import io
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from plantweb.errors import InputError
from plantweb.library.previews import cache


def read_frame_index(jpeg):
    row = np.asarray(Image.open(io.BytesIO(jpeg)).convert("L"))[120]
    return int(np.flatnonzero(row > 170).mean() // 8)


def test_prefetch_stores_each_frame(library, video, worker_command, wait_until, monkeypatch):
    monkeypatch.setattr(cache, "PREFETCH_BATCH_PIXELS", 15 * 320 * 240)
    directory = library.root / "previews" / library.add_from_path(video).id
    library.start_workers(1, worker_command)
    wait_until(lambda: (directory / "39.jpg").exists())
    assert [read_frame_index((directory / f"{n}.jpg").read_bytes()) for n in range(40)] == list(range(40))


@pytest.mark.parametrize("order", [range(40), range(39, -1, -1), random.Random(0).sample(range(40), 40)])
def test_get_preview_returns_requested_frame_in_any_order(library, video, order):
    id = library.add_from_path(video).id
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda n: read_frame_index(library.get_preview(id, n)), order)) == list(order)


def test_get_preview_works_without_storing_on_full_disk(library, video, monkeypatch):
    id = library.add_from_path(video).id
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: (10**12, 10**12, 0))
    assert read_frame_index(library.get_preview(id, 20)) == 20
    assert not list((library.root / "previews").rglob("*.jpg"))


@pytest.mark.parametrize("frame", [-1, 40])
def test_get_preview_rejects_frame_out_of_range(library, video, frame):
    with pytest.raises(InputError, match="no frame"):
        library.get_preview(library.add_from_path(video).id, frame)


def test_preview_is_downscaled_region_is_not_and_both_lack_gps_metadata(library, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({1: "N", 2: (40.0, 43.0, 0.0)})
    (tmp_path / "photos").mkdir()
    for n in range(2):
        Image.new("RGB", (3200, 1600), (100 * n + 50,) * 3).save(tmp_path / "photos" / f"{n}.jpg", exif=exif)
    id = library.add_from_path(tmp_path / "photos").id
    images = [
        Image.open(io.BytesIO(jpeg))
        for jpeg in (library.get_preview(id, 1), library.render_region(id, 1, (0, 0, 3200, 1600), 9999))
    ]
    assert [image.size for image in images] == [(1280, 640), (3200, 1600)]
    for image in images:
        assert not image.getexif()
        assert image.getpixel((9, 9))[0] == pytest.approx(150, abs=3)
