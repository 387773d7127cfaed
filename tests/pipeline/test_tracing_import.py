"""An RSML tracing in place of tracking."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import plantweb
from plantweb import pipeline
from plantweb.errors import InputError
from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.networks.roots.constants import ROOT_WEIGHTS_PATH
from plantweb.pipeline import tracing_propagation
from plantweb.pipeline.analyze import serialize_recording_rsml
from plantweb.roots import snapping
from plantweb.synthetic.roots.scene import RootScene

HOURS = np.array([0, 24, 48, 72, 96])
NAMES = tuple(f"2025-03-0{day}.png" for day in range(1, 6))
SHIFT_PX = 12  # of the camera, per scan


def make_root_xml(points, children=""):
    point_xml = "".join(f'<point x="{point.real}" y="{point.imag}"/>' for point in points)
    return f"<root><geometry><polyline>{point_xml}</polyline></geometry>{children}</root>"


def write_tracing(path, *plants):
    path.write_text(f"<rsml><scene>{''.join(f'<plant>{roots}</plant>' for roots in plants)}</scene></rsml>")
    return path


@pytest.fixture
def scans(tmp_path):
    """Images of a texture that moves right by `SHIFT_PX` in each scan."""
    blocks = np.random.default_rng(0).integers(0, 255, (70, 56), np.uint8)
    texture = np.asarray(Image.fromarray(blocks).resize((1120, 1400), Image.Resampling.BICUBIC))
    (tmp_path / "scans").mkdir()
    for frame, name in enumerate(NAMES):
        Image.fromarray(texture[:, 100 - SHIFT_PX * frame :][:, :1000]).save(tmp_path / "scans" / name)
    return tmp_path / "scans"


@pytest.fixture
def searched_frames(monkeypatch):
    """Replace the image search with roots that end at y = 200 + 100 * frame, and return the frames that it saw."""
    frames = []

    def find_visible_part(frame, size, centerline, root_width_px, network):
        frames.append(frame.index)
        dense = np.linspace(centerline[0], centerline[-1], 2001)
        return dense[dense.imag <= 200 + 100 * frame.index]

    monkeypatch.setattr(snapping, "find_visible_part", find_visible_part)
    return frames


def test_exported_rsml_restores_lengths_dates_hierarchy_and_diameters(scans, tmp_path, build_root_tracking):
    tracking, clip, setup = build_root_tracking(HOURS)
    tracking.table["diameter_px"] = 6.0
    tracking.table["parent"] = tracking.table.track.map({3: 1, 4: 1, 5: 4})
    expected = pipeline.analyse(tracking, clip, setup)
    (path := tmp_path / "roots.rsml").write_bytes(serialize_recording_rsml(expected, replace(clip, names=NAMES), setup))
    actual = plantweb.track_roots(scans, tracing=path, mm_per_px=0.1, out=tmp_path / "run")
    np.testing.assert_allclose(actual.plants.total_length_mm, expected.plants.total_length_mm, atol=0.1)
    summary = actual.summary
    assert summary.root_class.tolist() == ["primary", "lateral", "lateral", "lateral", "seminal"]
    assert summary.parent.fillna(0).tolist() == [0, 1, 1, 3, 0] and summary.first_frame.tolist() == [0, 2, 3, 3, 1]
    assert summary.diameter_mm.tolist() == pytest.approx([0.6] * 5)
    assert actual.tracks.query("track == 1").x_px.tolist() == pytest.approx(500 - SHIFT_PX * np.arange(5)[::-1], abs=1)
    assert "imported from an RSML tracing" in (tmp_path / "run/report.html").read_text()


def test_undated_rsml_is_dated_from_images_and_lateral_needs_its_parent(scans, tmp_path, searched_frames):
    lateral = make_root_xml([500 + 450j, 700 + 440j])
    roots = make_root_xml([500 + 100j, 450 + 250j]) + make_root_xml([500 + 100j, 500 + 600j], lateral)
    analysis = plantweb.track_roots(scans, tracing=write_tracing(tmp_path / "plant.rsml", roots))
    assert analysis.plants.primary_length_px.tolist() == pytest.approx([100, 200, 300, 400, 500], abs=1)
    assert analysis.summary.root_class.tolist() == ["seminal", "primary", "lateral"]
    assert analysis.summary.first_frame.tolist() == [0, 0, 3]
    assert searched_frames.count(2) == 2
    assert f"as a tracing of {NAMES[4]} (frame 4)" in " ".join(finding.message for finding in analysis.findings)


def test_undated_rsml_is_dated_with_given_weights(scans, tmp_path, searched_frames, monkeypatch):
    loaded_paths = []
    monkeypatch.setattr(tracing_propagation, "load_root_network", loaded_paths.append)
    path = write_tracing(tmp_path / "plant.rsml", make_root_xml([500 + 100j, 500 + 600j]))
    plantweb.track_roots(scans, tracing=path, weights=ROOT_WEIGHTS_PATH)
    assert loaded_paths == [ROOT_WEIGHTS_PATH]


def test_tip_on_another_root_is_doubtful(scans, tmp_path, searched_frames):
    roots = make_root_xml([500 + 100j, 500 + 600j]) + make_root_xml([501 + 100j, 501 + 350j])
    tracks = plantweb.track_roots(scans, tracing=write_tracing(tmp_path / "plant.rsml", roots)).tracks
    assert tracks.query("track == 2").status.tolist() == ["doubtful"] * 4 + ["tracked"]
    assert tracks.query("track == 1").status.tolist()[2:] == ["tracked"] * 3


def test_long_series_is_sampled_and_interpolated(scans, tmp_path, searched_frames, monkeypatch):
    monkeypatch.setattr(tracing_propagation, "MAX_SEARCHED_SCANS", 2)
    path = write_tracing(tmp_path / "plant.rsml", make_root_xml([500 + 100j, 500 + 600j]))
    tracks = plantweb.track_roots(scans, tracing=path).tracks
    assert searched_frames == [2, 0] and tracks.status.tolist()[1::2] == ["interpolated"] * 2
    assert tracks.y_px.tolist() == pytest.approx([200, 300, 400, 500, 600], abs=1)


def test_lengths_after_traced_scan_and_in_unreadable_scan_are_unknown(scans, tmp_path, searched_frames):
    (scans / NAMES[1]).write_bytes(b"\x89PNG\r\n\x1a\n")
    path = write_tracing(tmp_path / "2025-03-03_plant1.rsml", make_root_xml([500 + 100j, 500 + 400j]))
    analysis = plantweb.track_roots(scans, tracing=path)
    assert analysis.tracks.status.tolist() == ["tracked", "lost", "tracked", "interpolated", "interpolated"]
    assert analysis.plants.total_length_px.tolist() == pytest.approx([100, 300, np.nan, np.nan], abs=1, nan_ok=True)
    with pytest.raises(InputError, match=f"{NAMES[1]}, which cannot be decoded"):
        plantweb.track_roots(scans, tracing=path.rename(tmp_path / "2025-03-02.rsml"))


def test_network_dates_tracing_of_rendered_roots(tmp_path):
    scene, scan_indices = RootScene(seeds=(260 + 150j,), size=(520, 1100)), (6, 12, 18)
    (scans := tmp_path / "scans").mkdir()
    for name, scan in zip(NAMES, scan_indices, strict=False):
        Image.fromarray(scene.render_scan(scan)).save(scans / name)
    truth = scene.build_ground_truth().query("root_class == 'primary'").set_index("frame")
    centerline = scene.roots[0].get_centerline_at(scan_indices[-1])
    assert compute_complex_arc_lengths(centerline)[-1] == pytest.approx(truth.length_px[18], rel=0.01)
    analysis = plantweb.track_roots(scans, tracing=write_tracing(tmp_path / "plant.rsml", make_root_xml(centerline)))
    assert analysis.plants.primary_length_px.tolist() == pytest.approx(truth.length_px[[6, 12, 18]].tolist(), rel=0.1)


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ([], {}, "no root with a length"),
        ([5 + 5j, 5 + 5j], {}, "no root with a length"),
        ([500 + 100j, 500 + 4000j], {}, "does not fit the 1000 x 1400 px image"),
        ([2 + 1j, 2 + 8j], {}, "points in pixels"),
        ([500 + 100j, 500 + 400j], {"polarity": "dark"}, "replaces the tracker"),
    ],
)
def test_unusable_tracing_is_rejected(scans, tmp_path, points, options, cause):
    with pytest.raises(InputError, match=cause):
        plantweb.track_roots(scans, tracing=write_tracing(tmp_path / "plant.rsml", make_root_xml(points)), **options)
