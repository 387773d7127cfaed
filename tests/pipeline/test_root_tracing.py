"""The images show the roots of `build_root_tracking`, whose seminal root (2) emerges in scan 1."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from plantweb.corrections import RedrawRoot, TraceRoot
from plantweb.editing.apply import apply_corrections
from plantweb.errors import InputError
from plantweb.media.array_frames import ArrayFrames
from plantweb.networks.roots.constants import ROOT_WEIGHTS_PATH
from plantweb.pipeline import root_tracing
from plantweb.pipeline.root_tracing import MAX_EARLIER_SCANS, trace_root_correction

HOURS = np.array([0, 30, 60, 90])
SEMINAL_LENGTHS_PX = [0, 100, 250, 400]


@pytest.fixture
def recording(build_root_tracking):
    return build_root_tracking(HOURS, bump_px=30)


def make_trace(tracking, track, frame):
    """Return the correction that a user makes by clicking the base and the tip of `track`."""
    centerline = tracking.curves.query("track == @track and frame == @frame")[["x_px", "y_px"]].to_numpy()
    return TraceRoot(frame, (tuple(centerline[0]), tuple(centerline[-1])))


def apply_trace(images, tracking, clip, correction, centerline=None):
    followed = trace_root_correction(ArrayFrames(images), tracking, correction, centerline)
    editable = apply_corrections(tracking, clip, [replace(correction, followed=followed)])
    return editable.get_rows(getattr(correction, "track", editable.max_track_id))


@pytest.mark.parametrize("frame", [3, 2])
def test_traced_root_has_the_length_that_each_scan_shows(recording, draw_root_scans, frame):
    tracking, clip, _ = recording
    rows = apply_trace(draw_root_scans(tracking), tracking, clip, make_trace(tracking, 2, frame))
    assert np.nan_to_num(rows["length_px"]).tolist() == pytest.approx(SEMINAL_LENGTHS_PX, abs=15)
    assert rows["status"].tolist() == ["", *["tracked"] * (frame - 1), "manual", *["doubtful"] * (3 - frame)]


def test_trace_reads_upside_down_scan_flipped(recording, draw_root_scans):
    tracking, clip, _ = recording
    images = [image[::-1] if scan > 1 else image for scan, image in enumerate(draw_root_scans(tracking))]
    rows = apply_trace(images, replace(tracking, turned=(2, 3)), clip, make_trace(tracking, 2, 3))
    assert np.nan_to_num(rows["length_px"]).tolist() == pytest.approx(SEMINAL_LENGTHS_PX, abs=15)


def test_fogged_scan_is_interpolated(recording, draw_root_scans):
    tracking, clip, _ = recording
    images = draw_root_scans(tracking)
    images[2][:] = images[2][0, 0]
    without_primary = replace(tracking, table=tracking.table.query("track != 1"))
    rows = apply_trace(images, without_primary, clip, make_trace(tracking, 1, 3))
    assert rows["length_px"].tolist() == pytest.approx([200, 500, 800, 1100], abs=15)
    assert rows["status"][2] == "interpolated"


def test_redraw_extends_stalled_root_in_every_scan(recording, draw_root_scans):
    tracking, clip, _ = recording
    table, curves = (
        rows.assign(y_px=rows.y_px.mask(rows.track == 1, rows.y_px.clip(upper=450)))
        for rows in (tracking.table, tracking.curves)
    )
    stalled = replace(tracking, table=table, curves=curves)
    correction = RedrawRoot(1, 3, ((530, 440), (530, 1200)), "tip")
    rows = apply_trace(draw_root_scans(tracking), stalled, clip, correction, np.array([[530.0, 100], [530, 450]]))
    assert rows["y_px"].tolist() == pytest.approx([300, 600, 900, 1200], abs=15)


def test_trace_on_bare_background_raises_input_error(recording, draw_root_scans):
    tracking = recording[0]
    with pytest.raises(InputError):
        trace_root_correction(ArrayFrames(draw_root_scans(tracking)), tracking, TraceRoot(3, ((50, 900), (200, 1300))))


def test_long_series_is_sampled_and_interpolated(build_root_tracking, monkeypatch):
    tracking, clip, _ = build_root_tracking(hours := np.arange(300) / 3)
    expected_px, read_scans = np.maximum(5 * hours - 50, 0), []

    def find_visible_part(frame, size, centerline, root_width_px, network):
        read_scans.append(frame.index)
        return (
            centerline[0] + np.array([0, expected_px[frame.index]]) * 1j if expected_px[frame.index] else np.array([])
        )

    monkeypatch.setattr(root_tracing.snapping, "trace_between_points", lambda _, size, *ends: np.array(ends[:2]))
    monkeypatch.setattr(root_tracing.snapping, "find_visible_part", find_visible_part)
    images = [np.broadcast_to(np.uint8(0), (1400, 1000, 3))] * len(hours)
    rows = apply_trace(images, tracking, clip, TraceRoot(299, ((900, 100), (900, 100 + expected_px[-1]))))
    assert len(read_scans) == MAX_EARLIER_SCANS
    assert np.nan_to_num(rows["length_px"]) == pytest.approx(expected_px, abs=4)


def test_tracing_uses_the_given_weights(recording, draw_root_scans, tmp_path):
    tracking, weights = recording[0], torch.load(ROOT_WEIGHTS_PATH)
    torch.save(weights | {"head.bias": weights["head.bias"] - 100}, path := tmp_path / "detects_nothing.pt")
    with pytest.raises(InputError, match="No root joins"):
        trace_root_correction(
            ArrayFrames(draw_root_scans(tracking)), tracking, make_trace(tracking, 2, 3), weights_path=path
        )
