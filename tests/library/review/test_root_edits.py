import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plantweb.corrections import AddRoot, Label, Move, Split, Swap, Trim, Unusable
from plantweb.errors import InputError
from plantweb.library.jobs.status import JobState
from plantweb.library.storage.results import get_result_path, load_result, save_result
from plantweb.model.calibration import Ruler
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import compute_tracking_key

HOURS = np.array([0, 30, 60, 90])


@pytest.fixture
def recording_id(library, tmp_path):
    """Four scans with a bright box in the top left corner, of which scan 1 is truncated."""
    (directory := tmp_path / "scans").mkdir()
    image = np.zeros((1400, 1000), np.uint8)
    image[:100, :200] = 250
    for scan in range(len(HOURS)):
        Image.fromarray(image).save(directory / f"{scan}.png")
    (directory / "1.png").write_bytes((directory / "1.png").read_bytes()[:100])
    return library.add_from_path(directory, "roots").id


def store_result(library, recording_id, tracking, **changes):
    recording = library.update_setup(recording_id, replace(library.get_recording(recording_id).setup, **changes))
    save_result(tracking, get_result_path(recording, compute_tracking_key(recording.clip, recording.setup)))
    library.start_tracking(recording_id)


def upload_rig(library, recording_id, size):
    (image := library.root.parent / "rig" / "empty.png").parent.mkdir(exist_ok=True)
    Image.new("L", size).save(image)
    return library.add_rig_image(recording_id, library.uploads.create_from_path(image))


def test_root_result_round_trips(build_root_tracking, tmp_path):
    tracking = replace(build_root_tracking(HOURS)[0], turned=(1, 3), unreadable=(2,), sources=(Point(500.5, 100, 1),))
    save_result(replace(tracking, table=tracking.table.astype({"parent": "Int64"})), tmp_path / "result.npz")
    loaded = load_result(tmp_path / "result.npz")
    pd.testing.assert_frame_equal(loaded.table, tracking.table)
    pd.testing.assert_frame_equal(loaded.curves, tracking.curves)
    assert (loaded.turned, loaded.unreadable, loaded.sources) == ((1, 3), (2,), tracking.sources)


@pytest.mark.parametrize(
    "change", [{"sources": (Point(9, 9),)}, {"crop": (0, 0, 99, 99)}, {"method": "forward"}, {"resolution": "low"}]
)
def test_only_tracker_inputs_require_tracking_again(library, recording_id, build_root_tracking, change):
    store_result(library, recording_id, build_root_tracking(HOURS)[0])
    setup = library.update_setup(
        recording_id, library.get_recording(recording_id).setup, Ruler((Point(0, 0), Point(30, 40)), 10)
    ).setup
    assert (setup.calibration.mm_per_px, library.get_job_status(recording_id).state) == (0.2, JobState.DONE)
    library.update_setup(recording_id, replace(setup, **change))
    assert library.get_job_status(recording_id).state == JobState.IDLE
    assert library.update_setup(recording_id, setup).ruler.length_mm == 10
    assert library.get_job_status(recording_id).state == JobState.DONE


def test_correction_is_remapped_to_the_roots_new_number(library, recording_id, build_root_tracking, submit_edits):
    tracking = build_root_tracking(HOURS)[0]
    store_result(library, recording_id, tracking)
    submit_edits(recording_id, Move(2, 3, 200, 500), Move(5, 3, 600, 700))
    corrected = library.get_tracking(recording_id).curves.query("track == 2 and frame == 3")
    assert corrected[["x_px", "y_px"]].iloc[-1].tolist() == [200, 500]

    table, curves = (
        rows[rows.track != 5].assign(track=lambda rows: rows.track.replace({2: 5}), x_px=lambda rows: rows.x_px + 1)
        for rows in (tracking.table, tracking.curves)
    )
    store_result(library, recording_id, replace(tracking, table=table, curves=curves), method="forward")
    assert library.list_corrections(recording_id) == [Move(5, 3, 200, 500)]
    moves = [entry for entry in library.get_audit_log(recording_id) if entry.kind == "move"]
    assert [(entry.is_applied, entry.is_undone) for entry in moves] == [(True, False), (False, False)]
    assert "Not in force" in moves[1].text
    store_result(library, recording_id, tracking, method="default")
    assert len(library.list_corrections(recording_id)) == 2


def test_added_root_and_labels_survive_tracking_again(library, recording_id, build_root_tracking, submit_edits):
    tracking = build_root_tracking(HOURS)[0]
    store_result(library, recording_id, tracking)
    edits = AddRoot(2, ((501, 700), (600, 720))), Move(6, 3, 650, 730), Label(1, genotype="pgm")
    assert submit_edits(recording_id, *edits) == []
    table, curves = (
        pd.concat([rows, rows[rows.track == 5].assign(track=6, x_px=90)]) for rows in (tracking.table, tracking.curves)
    )
    store_result(library, recording_id, replace(tracking, table=table, curves=curves), method="forward")
    added = library.get_analysis(recording_id).summary.set_index("track").loc[7]
    assert [added.parent, added.last_frame, added.genotype] == [1, 3, "pgm"]
    assert submit_edits(recording_id, Split(1, 2)) == [] and library.list_corrections(recording_id)[-1].new == 8


def test_swap_is_not_applied_to_tracks_that_are_now_correct(library, recording_id, build_root_tracking, submit_edits):
    correct_tracking = build_root_tracking(HOURS)[0]
    table, curves = (
        rows.assign(track=rows.track.mask(rows.frame == 3, rows.track.replace({2: 3, 3: 2})))
        for rows in (correct_tracking.table, correct_tracking.curves)
    )
    store_result(library, recording_id, replace(correct_tracking, table=table, curves=curves))
    assert submit_edits(recording_id, Swap(2, 3, 3)) == []
    store_result(library, recording_id, replace(correct_tracking, table=table, curves=curves), resolution="low")
    assert library.list_corrections(recording_id) == [Swap(2, 3, 3)]
    store_result(library, recording_id, correct_tracking, method="forward")
    assert library.list_corrections(recording_id) == []


def test_edit_that_leaves_nothing_to_measure_is_rejected(library, recording_id, build_root_tracking, submit_edits):
    store_result(library, recording_id, build_root_tracking(HOURS)[0])
    assert submit_edits(recording_id, Unusable(None, 2, 3)) == []
    assert [
        "no root to measure" in error for error in submit_edits(recording_id, Trim(2, 3), Unusable(None, 0, 1))
    ] == [
        True,
        True,
    ]
    assert library.get_analysis(recording_id).plants.frame.tolist() == [0, 1]


@pytest.mark.parametrize("move", [Move(5, 0, 9, 9), Move(6, 3, 9, 9), Move(1, 1, 9, 9)])
def test_move_is_rejected_for_an_absent_root_or_unreadable_scan(
    library, recording_id, build_root_tracking, submit_edits, move
):
    store_result(library, recording_id, replace(build_root_tracking(HOURS)[0], unreadable=(1,)))
    assert len(submit_edits(recording_id, move)) == 1 and library.list_corrections(recording_id) == []


def test_previews_are_flipped_and_an_unreadable_scan_is_named(library, recording_id):
    def find_bright_box(jpeg):
        rows, columns = np.nonzero(np.asarray(Image.open(io.BytesIO(jpeg)).convert("L")) > 128)
        return [columns.min(), rows.min(), columns.max(), rows.max()]

    assert find_bright_box(library.get_preview(recording_id, 2, flipped=True)) == [0, 1300, 199, 1399]
    assert find_bright_box(library.render_region(recording_id, 2, (150, 1200, 350, 1350), 200, flipped=True)) == [
        0,
        100,
        49,
        149,
    ]
    assert find_bright_box(library.render_region(recording_id, 0, (150, 50, 350, 250), 100)) == [0, 0, 24, 24]
    with pytest.raises(InputError, match=r"1\.png"):
        library.get_preview(recording_id, 1)
    with pytest.raises(InputError, match="outside"):
        library.render_region(recording_id, 0, (0, 0, 1001, 10), 100)


def test_rig_image_must_match_the_scan_size(library, recording_id):
    with pytest.raises(InputError, match="same size"):
        upload_rig(library, recording_id, (100, 140))
    assert library.get_recording(recording_id).rig_image_path is None
    assert Image.open(upload_rig(library, recording_id, (1000, 1400)).rig_image_path).size == (1000, 1400)
    assert list((library.root / "uploads").iterdir()) == []
