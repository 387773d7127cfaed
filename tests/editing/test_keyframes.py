from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from plantweb import pipeline
from plantweb.corrections import AddShoot, Keyframe, Move, Trim, Unusable
from plantweb.model.findings import Finding
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking

FRAMES = np.arange(30)
CLIP = Clip(400, 300, len(FRAMES), None, None, "ab")


def make_tracking(x, *, base_y=200.0, stem_frames=FRAMES, **fields):
    """Return an upright, stationary shoot with its tip at (x, 80)."""
    table = pd.DataFrame({"track": 1, "frame": FRAMES, "x_px": float(x), "y_px": 80.0})
    curves = pd.concat([table.assign(y_px=base_y), table]).sort_index(kind="stable").loc[stem_frames]
    camera = np.tile(np.eye(2, 3), (len(FRAMES), 1, 1))
    return Tracking(table.assign(confidence=0.9, status="tracked"), camera, curves, **fields)


def analyze(*corrections, tracking=None):
    return pipeline.analyse(tracking or make_tracking(50), CLIP, Setup(tips=(Point(50, 80),)), corrections)


def get_x_positions(analysis):
    return analysis.tracks.x_px.fillna(0).tolist()


def list_tracker_findings(analysis):
    findings = (finding for finding in analysis.findings if not finding.from_metrics)
    return [(finding.message, finding.tracks, finding.frame_ranges) for finding in findings]


def test_keyframe_replaces_frames_between_neighboring_corrections_except_unusable_ones():
    earlier = Move(1, 4, 1, 80), Unusable(1, 7, 8), Move(1, 20, 2, 80)
    analysis = analyze(*earlier, Keyframe(1, 10, 71, 80, followed=make_tracking(70)))
    assert get_x_positions(analysis) == [*[50] * 4, 1, 70, 70, 0, 0, 70, 71, *[70] * 9, 2, *[50] * 9]
    assert analysis.tracks.frame[analysis.tracks.status == "manual"].tolist() == [4, 10, 20]


def test_keyframe_replaces_only_its_span():
    analysis = analyze(Keyframe(1, 10, 70, 80, 5, 12, make_tracking(70)))
    assert get_x_positions(analysis) == [*[50] * 5, *[70] * 8, *[50] * 17]


def test_keyframe_without_result_moves_one_tip():
    assert get_x_positions(analyze(Keyframe(1, 10, 70, 80))) == [*[50] * 10, 70, *[50] * 19]


@pytest.mark.parametrize("base_y", [170, 230])
def test_keyframe_stems_are_cut_or_extended_to_existing_base(base_y):
    analysis = analyze(Keyframe(1, 10, 50, 80, 5, 20, make_tracking(50, base_y=base_y)))
    assert analysis.courses.stem_length_px.tolist() == approx([120] * 30)


def test_keyframe_has_no_stem_where_retracking_verified_none():
    analysis = analyze(Keyframe(1, 10, 50, 80, 5, 20, make_tracking(50, stem_frames=[5, 6])))
    assert analysis.courses.frame[analysis.courses.stem_length_px.isna()].tolist() == list(range(7, 21))


@pytest.mark.parametrize(("frame", "has_stem"), [(11, True), (15, False)])
def test_move_takes_verified_stem_only_from_nearby_frame(frame, has_stem):
    tracking = make_tracking(50, stem_frames=FRAMES[:10], target_kinds=("apex",))
    assert (frame in set(analyze(Move(1, frame, 52, 80), tracking=tracking).curves.frame)) == has_stem


def test_keyframe_ends_tracker_finding_in_replaced_frames():
    finding = Finding("identity", "Old.", tracks=(1,), frame_ranges=((5, 14),), quantities=("path_length",))
    tracking = make_tracking(50, findings=(finding,))
    partly = analyze(Keyframe(1, 8, 50, 80, 0, 10, make_tracking(50)), tracking=tracking)
    assert list_tracker_findings(partly) == [("Old.", (1,), ((11, 14),))]
    assert partly.tracks.frame[partly.tracks.status == "doubtful"].tolist() == [11, 12, 13, 14]
    wholly = analyze(Keyframe(1, 8, 50, 80, 0, 14, make_tracking(50)), tracking=tracking)
    assert list_tracker_findings(wholly) == [] and wholly.summary.path_length_px[0] == 0


def test_retracking_finding_applies_until_its_frames_are_replaced_or_trimmed():
    findings = (
        Finding("identity", "New.", frame_ranges=((18, 27),), quantities=("path_length",)),
        Finding("registration", "About a camera motion that is not used."),
    )
    keyframe = Keyframe(1, 10, 50, 80, 0, 25, make_tracking(50, findings=findings))
    analysis = analyze(keyframe)
    assert list_tracker_findings(analysis) == [("New.", (1,), ((18, 25),))]
    assert analysis.tracks.frame[analysis.tracks.status == "doubtful"].tolist() == list(range(18, 26))
    assert np.isnan(analysis.summary.path_length_px[0])
    for later in (Keyframe(1, 20, 50, 80, followed=make_tracking(50)), Trim(0, 17)):
        assert list_tracker_findings(analyze(keyframe, later)) == []


def test_added_shoot_has_findings_of_its_tracking():
    added = replace(make_tracking(150), findings=(Finding("identity", "New.", tracks=(1,), frame_ranges=((3, 4),)),))
    assert list_tracker_findings(analyze(AddShoot(20, 150, 80, followed=added))) == [("New.", (2,), ((3, 4),))]
