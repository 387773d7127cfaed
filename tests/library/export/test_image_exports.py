import io
from dataclasses import replace
from xml.etree import ElementTree
from zipfile import ZipFile

import av
import numpy as np
import pytest
from PIL import Image

from plantweb import pipeline
from plantweb.library.export.selection import Selection
from plantweb.plots.overlay import OverlayRenderer, format_elapsed_time

BLUE = (0x00, 0x88, 0xD1)


def read_svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def measure_scale_bar_px(image):
    """Return the length of the longest white run in the bottom left corner."""
    rows = (image[-40:, : image.shape[1] // 2] > 215).all(axis=2)
    return max(len(run) for row in rows for run in row.tobytes().split(b"\0"))


def test_video_is_browser_compatible_and_shows_the_tip_and_scale(sample, export_file):
    path = export_file(sample.first_id, "video.mp4")
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(sample.library.get_recording(sample.first_id).source) as source, av.open(path) as video:
        assert "location" in source.metadata and "location" not in video.metadata and b"loci" not in content
        (stream,) = video.streams
        assert (stream.cctx.name, stream.cctx.pix_fmt, stream.cctx.width) == ("h264", "yuv420p", 640)
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    assert len(frames) == sample.frame_count
    rows, columns = np.nonzero(np.abs(frames[0][:, :300].astype(int) - BLUE).max(axis=2) < 45)
    assert (columns.min(), rows.max()) == pytest.approx((200.5 - 10, 200.5 + 10), abs=2)  # the ring, at scale 2
    assert measure_scale_bar_px(frames[0]) == pytest.approx(20 / 0.5 * 2, abs=1)
    assert np.abs(frames[0][:25, :200].astype(int) - frames[31][:25, :200]).max() > 150  # the timestamp has changed


def test_scale_bar_scales_with_the_camera_zoom(build_root_tracking):
    tracking, clip, setup = build_root_tracking(np.array([0.0, 10]))
    camera = np.array([np.eye(2, 3), np.eye(2, 3) * 0.8])
    renderer = OverlayRenderer(
        pipeline.analyse(replace(tracking, camera=camera), clip, setup), camera, (1000, 1400), 1400
    )
    assert [measure_scale_bar_px(renderer.render(np.zeros((14, 10, 3), np.uint8), frame)) for frame in (0, 1)] == [
        200,
        250,
    ]


def test_format_elapsed_time_chooses_units_by_duration():
    assert [format_elapsed_time(95, 600), format_elapsed_time(3599, 7200), format_elapsed_time(49 * 3600, 1e6)] == [
        "1 min 35 s",
        "1 h 00 min",
        "49 h 00 min",
    ]


def test_chart_renders_labels_as_plain_text(sample, export_file):
    assert {"Shoot 1", sample.texts.plant, "Speed (mm/h)"} <= set(
        read_svg_texts(export_file(sample.first_id, "speed.svg"))
    )
    assert sample.texts.genotype in read_svg_texts(export_file(Selection(sample.ids, "shoots"), "period.svg"))
    pixels = np.array(Image.open(export_file(sample.first_id, "speed.png")).convert("RGB"))
    assert (pixels == BLUE).all(axis=2).sum() > 1000


def test_all_root_charts_can_be_exported(root_sample, export_file):
    with ZipFile(export_file(root_sample[1], "charts-svg.zip", root_sample[0])) as archive:
        charts = {name: read_svg_texts(io.BytesIO(archive.read(name))) for name in archive.namelist()}
    assert len(charts) == 9
    assert "Time (h)" in charts["root-system.svg"]
    assert {"Primary", "Seminal", "Lateral", "Length (mm)"} <= set(charts["length-of-each-root.svg"])
