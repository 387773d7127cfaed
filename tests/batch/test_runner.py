import os
import shutil
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import pandas as pd
import pytest
from filelock import FileLock

import plantweb
from plantweb import apex
from plantweb.cli import main
from plantweb.corrections import Label, Trim
from plantweb.library.jobs.status import JobState
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.model.calibration import Ruler
from plantweb.model.tracks import Point
from plantweb.networks.shoots.constants import SHOOT_WEIGHTS_PATH
from plantweb.pipeline.inputs import hash_weights_file
from plantweb.synthetic.roots.scene import RootScene


def run_batch_states(source, **options):
    return plantweb.track_batch(source, out="out", **options).recordings.state.tolist()


def read_summary():
    return pd.read_csv("out/summary.csv")


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def finished_batch(manifest_path, executed_tasks):
    """The library of a finished batch, and the ids of its recordings."""
    ids = plantweb.track_batch(manifest_path, out="out").recordings.recording_id.tolist()
    executed_tasks.clear()
    with closing(Library(Path("out"))) as library:
        yield library, ids


def test_batch_summary_matches_track_apex_and_library_is_reviewable(manifest_path, finished_batch):
    library, ids = finished_batch
    points = pd.read_csv(manifest_path)[["x_px", "y_px"]].to_numpy()[:2]
    settings = {"method": "klt", "mm_per_px": 0.5, "interval": "2min", "genotype": ["Col-0", "pgm"]}
    plantweb.track_apex("in/a.mp4", points, out="single", **settings)
    single = pd.read_csv("single/summary.csv")
    assert read_summary().recording.tolist() == ["a.mp4", "a.mp4", "b.mp4", "b.mp4", "c.mp4", "c.mp4"]
    pd.testing.assert_frame_equal(read_summary()[:2][single.columns], single, check_dtype=False)
    assert not [path for path in Path("out").rglob("*") if path.suffix in (".mp4", ".jpg")]
    assert [library.get_job_status(id).state for id in ids] == [JobState.DONE] * 3
    assert library.get_preview(ids[0], 5).startswith(b"\xff\xd8")
    assert len(plantweb.compare_groups(data="out").plants) == 6


def test_rerun_skips_unchanged_recordings_and_relabels_without_tracking(manifest_path, finished_batch, executed_tasks):
    library, ids = finished_batch
    before, revision = read_summary(), library.get_revision(ids[0])
    assert run_batch_states(manifest_path) == ["skipped"] * 3
    assert read_summary().equals(before) and library.get_revision(ids[0]) == revision
    replace_in_file(manifest_path, ",0.5,", ",1,")
    replace_in_file(manifest_path, "pgm", "scr")
    assert run_batch_states(manifest_path) == ["updated"] * 3
    assert read_summary().path_length_mm.to_numpy() == pytest.approx(2 * before.path_length_mm, rel=1e-3)
    assert read_summary().genotype.tolist() == ["Col-0", "scr"] * 3
    assert library.get_recording(ids[0]).ruler.mm_per_px == 1
    replace_in_file(manifest_path, "scr", "Col-0")
    assert run_batch_states(manifest_path) == ["updated"] * 3
    assert read_summary().genotype.tolist() == ["Col-0"] * 6
    assert not executed_tasks


def test_new_method_or_upgrade_tracks_again(manifest_path, finished_batch, executed_tasks, monkeypatch):
    replace_in_file(manifest_path, "b.mp4,shoots,klt", "b.mp4,shoots,block")
    assert run_batch_states(manifest_path) == ["skipped", "tracked", "skipped"]
    assert executed_tasks == [("track_batch_recording", "b.mp4")]
    monkeypatch.setattr(apex, "APEX_TRACKER_VERSION", "later")
    assert run_batch_states(manifest_path, upgrade=True) == ["tracked"] * 3
    assert read_summary().genotype.tolist() == ["Col-0", "pgm"] * 3
    assert read_summary().recording_id.unique().tolist() == finished_batch[1]


def test_new_tracker_version_keeps_results_and_approval(manifest_path, finished_batch, executed_tasks, monkeypatch):
    library, ids = finished_batch
    library.submit_review(ids[0], "approved", "", "Dr X", library.get_revision(ids[0]))
    monkeypatch.setattr(apex, "APEX_TRACKER_VERSION", "later")
    replace_in_file(manifest_path, "c.mp4,shoots,klt", "c.mp4,shoots,block")
    recordings = plantweb.track_batch(manifest_path, out="out").recordings
    assert recordings.note.str.contains("--upgrade").tolist() == [True, True, False]
    assert executed_tasks == [("track_batch_recording", "c.mp4")]
    assert library.get_review(ids[0]).state == "approved"
    assert run_batch_states(manifest_path) == ["skipped"] * 3


def test_touched_or_copied_recordings_are_not_tracked_again(manifest_path, finished_batch, executed_tasks):
    os.utime("in/a.mp4", (0, 0))
    assert run_batch_states(manifest_path) == ["updated", "skipped", "skipped"]
    shutil.copytree("in", "elsewhere")
    assert run_batch_states("elsewhere/plan.csv") == ["updated"] * 3
    assert {task for task, _ in executed_tasks} == {"inspect_batch_recording"}
    assert read_summary().recording_id.unique().tolist() == finished_batch[1]
    assert finished_batch[0].get_preview(finished_batch[1][0], 0)


def test_reviewer_edits_survive_manifest_changes(manifest_path, finished_batch):
    library, (a_id, b_id, _) = finished_batch
    edits = [Edit(1, Label(2, genotype="corrected")), Edit(2, Trim(2, 9))]
    assert not library.submit_edits(a_id, "tab", edits, "Ada").errors
    library.update_setup(a_id, library.get_recording(a_id).setup, Ruler((Point(0, 0), Point(100, 0)), 30), "Ada")
    library.update_setup(b_id, replace(library.get_recording(b_id).setup, bases=()), author="Ada")
    library.submit_review(b_id, "approved", "", "Ada", library.get_revision(b_id))
    assert run_batch_states(manifest_path) == ["updated", "updated", "skipped"]
    assert read_summary().review.tolist() == ["open", "open", "approved", "approved", "open", "open"]
    assert read_summary().genotype[1] == "corrected"
    for old, new in (("klt", "block"), ("pgm,0.5,2min", "scr,1,5min"), ("Col-0,0.5,2min", "Ler,1,5min")):
        replace_in_file(manifest_path, old, new)
    result = plantweb.track_batch(manifest_path, out="out").recordings
    assert result.state.tolist() == ["tracked"] * 3
    # The clips' drawn ruler gives 0.5 mm per pixel, so each of the changed scales gets a warning.
    assert [note.partition(" mm per pixel, disagrees")[0] for note in result.note] == [
        "What was set in the app holds for its scale, trim. The scale in use, 0.3",
        *["The scale in use, 1"] * 2,
    ]
    assert read_summary().genotype.tolist() == ["Ler", "corrected", "Ler", "scr", "Ler", "scr"]
    setup = library.get_recording(a_id).setup
    assert (setup.method, setup.trim) == ("block", (2, 9))
    assert (setup.calibration.mm_per_px, setup.calibration.interval_s) == (0.3, 300)


def test_points_changed_by_a_reviewer_are_tracked_and_keep_their_labels(manifest_path, finished_batch, executed_tasks):
    library, (a_id, *_) = finished_batch
    setup = library.get_recording(a_id).setup
    library.update_setup(a_id, replace(setup, tips=setup.tips[1:], bases=(None,)), author="Ada")
    assert run_batch_states(manifest_path) == ["tracked", "skipped", "skipped"]
    assert read_summary().query("recording == 'a.mp4'").genotype.tolist() == ["pgm"]
    assert run_batch_states(manifest_path) == ["skipped"] * 3


def test_changed_content_creates_a_recording_and_preserves_the_edited_one(manifest_path, finished_batch):
    library, (a_id, b_id, c_id) = finished_batch
    library.submit_edits(a_id, "tab", [Edit(1, Label(1, name="mine"))], "Ada")
    for name in "ab":
        shutil.copyfile("in/c.mp4", f"in/{name}.mp4")
    result = plantweb.track_batch(manifest_path, out="out").recordings
    assert result.state.tolist() == ["tracked", "tracked", "skipped"]
    assert a_id[:8] in result.note[0] and {a_id, b_id, c_id} & set(read_summary().recording_id) == {c_id}
    assert library.find_recording(b_id) is None
    assert Label(1, name="mine") in library.list_corrections(a_id) and library.get_review(a_id).state == "returned"


def test_failed_recordings_are_listed_and_set_the_exit_status(manifest_path, executed_tasks, capsys):
    Path("in/a.mp4").write_bytes(b"not a video")
    manifest_path.write_text(manifest_path.read_text() + "c.mp4,,,5000,10,,,\n")
    assert main(["batch", str(manifest_path), "--out", "out"]) == 1
    output = capsys.readouterr()
    assert "Failed: a.mp4: This file is not a recording" in output.err
    assert "Failed: c.mp4: The point 5000,10 lies outside the 320 x 240 px frame." in output.err
    assert "2 failed, 1 tracked." in output.out
    assert pd.read_csv("out/recordings.csv").state.tolist() == ["failed", "tracked", "failed"]
    assert set(read_summary().recording) == {"b.mp4"}


def test_summary_combines_shoots_and_roots_without_mixing_units(manifest_path, executed_tasks):
    scene = RootScene()
    Path("in/plate").mkdir()
    for scan in range(3):
        cv2.imwrite(f"in/plate/{scan}.jpg", scene.render_scan(scan))
    table = pd.read_csv(manifest_path)[:4].assign(mm_per_px=[0.5, 0.5, None, None])
    roots = pd.DataFrame([{"recording": "plate", "kind": "roots", "genotype": "@B73", "mm_per_px": 0.2}])
    pd.concat([table, roots]).to_excel("in/plan.xlsx", index=False)
    assert main(["batch", "in/plan.xlsx", "--out", "out", "--interval", "6h"]) == 0
    has_values = read_summary().groupby("recording")[["path_length_mm", "path_length_px", "length_mm"]].count() > 0
    assert has_values.to_numpy().tolist() == [[True, False, False], [False, True, False], [False, False, True]]
    assert set(read_summary().query("kind == 'roots'").genotype) == {"'@B73"}
    assert run_batch_states("in/plan.xlsx", interval="6h") == ["skipped"] * 3


def test_tips_are_detected_once_for_a_directory(manifest_path, executed_tasks, monkeypatch):
    searches = []
    monkeypatch.setattr(
        "plantweb.pipeline.track.detect_initial_tips", lambda *_: searches.append(1) or (Point(120, 80),)
    )
    assert run_batch_states("in", kind="shoots", method="klt") == ["tracked"] * 3
    assert run_batch_states("in", kind="shoots", method="klt", genotype="Ler") == ["updated"] * 3
    assert len(searches) == 3 and read_summary().genotype.tolist() == ["Ler"] * 3
    assert run_batch_states(manifest_path) == ["tracked"] * 3
    assert run_batch_states("in", kind="shoots", method="klt") == ["tracked"] * 3
    assert len(read_summary()) == 3


def test_rig_image_and_custom_weights_are_passed_to_the_tracker(manifest_path, executed_tasks):
    scene = RootScene()
    cv2.imwrite("in/scan.png", scene.render_scan(12))
    cv2.imwrite("rig.png", scene.render_scan(None)[:-1])
    manifest_path.write_text(f"recording,kind,method,weights\na.mp4,shoots,,{SHOOT_WEIGHTS_PATH}\nscan.png,roots,,\n")
    result = plantweb.track_batch(manifest_path, out="out", reference="rig.png").recordings
    assert result.state.tolist() == ["tracked", "failed"] and "same size as the frames" in result.note[1]
    cv2.imwrite("rig.png", scene.render_scan(None))
    assert run_batch_states(manifest_path, reference="rig.png") == ["skipped", "tracked"]
    with closing(Library(Path("out"))) as library:
        roots, shoots = library.list_recordings()
        assert roots.rig_image_path.read_bytes() == Path("rig.png").read_bytes()
        assert shoots.setup.weights == hash_weights_file(SHOOT_WEIGHTS_PATH) and shoots.setup.tips


def test_invalid_output_directory_is_rejected_unchanged(manifest_path, finished_batch):
    Path("mine").mkdir()
    Path("mine/summary.csv").write_text("mine")
    for out, expected_message in (
        ("mine", "other files"),
        (".", "holds the recording a.mp4"),
        ("in/a.mp4", "is a file"),
    ):
        with pytest.raises(plantweb.InputError, match=expected_message):
            plantweb.track_batch(manifest_path, out=out)
    assert list(Path("mine").iterdir()) == [Path("mine/summary.csv")]
    with FileLock("out/batch.lock"), pytest.raises(plantweb.InputError, match="Another batch is running"):
        run_batch_states(manifest_path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject file names that are not UTF-8")
def test_non_utf8_path_fails_before_tracking(manifest_path, executed_tasks):
    Path("in/a.mp4").rename(os.fsdecode(b"in/a-m\xe4rz.mp4"))
    Path("in/b.mp4").unlink()
    Path("in/c.mp4").unlink()
    (note,) = plantweb.track_batch("in", kind="shoots", method="klt", out="out").failures.note
    assert "not UTF-8" in note and not executed_tasks


def test_batch_without_stabilization_measures_again_without_tracking(manifest_path, finished_batch, executed_tasks):
    library, ids = finished_batch
    assert run_batch_states(manifest_path, stabilise=False) == ["updated"] * 3
    assert executed_tasks == [] and not any(library.get_recording(id).setup.is_stabilized for id in ids)
    assert run_batch_states(manifest_path, stabilise=False) == ["skipped"] * 3
