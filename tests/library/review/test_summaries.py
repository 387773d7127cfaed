from dataclasses import replace

import numpy as np
import pytest

from plantweb.corrections import Label, Unusable
from plantweb.library.export import group_comparison
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.review import summaries
from plantweb.library.review.edits import Edit
from plantweb.library.review.summaries import build_review_queue_entries
from plantweb.library.storage.cache import SUMMARY_CACHE_FILE_NAME
from plantweb.model.calibration import Calibration

FRAME_COUNT = 31


def compare_shoots(library, **options):
    return compare_stored_recordings(library, library.list_recordings(), "shoots", **options)


def clear_memory_caches():
    group_comparison._comparison_cache.clear()
    summaries._parse_summary.cache_clear()


def test_comparison_collects_plants_and_lists_exclusions(library, add_shoots, video):
    pot_id = add_shoots("pot", 10, 20, genotype="WT")
    library.submit_edits(pot_id, "tab", [Edit(1, Label(2, "Late one", "pgm"))])
    library.submit_review(pot_id, "approved", "", "Ada", library.get_revision(pot_id))
    add_shoots("other", 30, genotype="wt")
    add_shoots("no scale", 5, calibration=Calibration(None, 120))
    add_shoots("no times", 5, calibration=Calibration(0.5))
    library.submit_review(
        returned_id := add_shoots("back", 40), "returned", "Again", "Ada", library.get_revision(returned_id)
    )
    library.add_from_path(video)

    result = compare_shoots(library)
    plants = result.plants.sort_values("mean_speed_mm_h")
    assert plants[["recording", "name", "group", "review"]].to_numpy().tolist() == [
        ["pot", "Shoot 1", "WT", "approved"],
        ["pot", "Late one", "pgm", "approved"],
        ["other", "Shoot 1", "WT", "open"],
        ["no scale", "Shoot 1", "(no genotype)", "open"],
    ]
    assert plants.duration_h.tolist() == [1] * 4 and np.isnan(plants.mean_speed_mm_h.iloc[-1])
    assert (result.excluded_count, result.partly_excluded_count) == (2, 1)
    plants = plants[:-1]
    assert plants.mean_speed_mm_h.tolist() == pytest.approx([10, 20, 30], rel=0.01)
    assert result.courses.up_mm.groupby(level=0).last()[plants.index].tolist() == pytest.approx([10, 20, 30], rel=0.01)
    reasons = result.left_out.set_index("recording").reason
    expected_fragments = {
        "no scale": "no scale",
        "no times": "no times",
        "back": "returned",
        "Bean 1": "not been tracked",
    }
    assert len(reasons) == 4 and all(fragment in reasons[name] for name, fragment in expected_fragments.items())
    assert compare_shoots(library, states=["approved"]).plants.recording.tolist() == ["pot", "pot"]
    assert compare_shoots(library, states=["returned"]).plants.recording.tolist() == ["back"]
    assert compare_stored_recordings(library, library.list_recordings(), "roots").plants.empty


def test_only_changed_recordings_are_measured_again(library, add_shoots):
    first_id, second_id = add_shoots("first", 10), add_shoots("second", 20)

    def count_measurements():
        calls = []
        plants = compare_shoots(library, progress=lambda *call: calls.append(call)).plants
        return len(calls), plants

    count, cold = count_measurements()
    clear_memory_caches()  # so that the summary files are read
    warm_count, warm = count_measurements()
    assert (count, warm_count) == (2, 0) and cold.equals(warm)
    library.update_setup(first_id, replace(library.get_recording(first_id).setup, calibration=Calibration(5, 120)))
    count, plants = count_measurements()
    assert (count, plants.mean_speed_mm_h.max()) == (1, pytest.approx(100, rel=0.01))
    library.submit_edits(second_id, "tab", [Edit(1, Label(1, genotype="pgm"))])
    assert "pgm" in count_measurements()[1].genotype.tolist()
    next(library.get_recording(first_id).directory.glob(f"*{SUMMARY_CACHE_FILE_NAME}")).write_bytes(b"PK\x03\x04")
    clear_memory_caches()  # simulates the restart after a power failure
    assert count_measurements()[0] == 1


def test_damaged_result_excludes_only_its_recording(library, add_shoots):
    add_shoots("intact", 10)
    next(library.get_recording(add_shoots("damaged", 20)).directory.glob("result-*")).write_bytes(b"PK")
    result = compare_shoots(library)
    assert (result.plants.recording.tolist(), result.left_out.recording.tolist()) == (["intact"], ["damaged"])


def test_single_scans_need_no_time_and_are_not_compared_with_a_series(library, video, build_root_tracking):
    for name, hours in (("a", [50.0]), ("b", [60.0]), ("series", [0.0, 50, 100])):
        tracking, clip, setup = build_root_tracking(np.array(hours))
        clip = replace(clip, sha256=name, times_s=clip.times_s if hours[1:] else None)
        library.add_with_result(video, replace(setup, name=name), tracking, copy=True, clip=clip)
    result = compare_stored_recordings(library, library.list_recordings(), "roots")
    assert result.groups.set_index("metric").loc["primary_length_mm", ["n", "median"]].tolist() == [2, 75]
    assert result.left_out[["recording", "metrics"]].to_numpy().tolist() == [["series", "totals"]]


def test_review_queue_counts_undetected_tips_until_marked_unusable(library, add_shoots, video):
    ids = [add_shoots(status, 10, 20, status=status) for status in ("tracked", "doubtful", "lost")] + [
        library.add_from_path(video).id
    ]

    def get_queue_rows():
        entries = build_review_queue_entries(library, map(library.get_recording, ids))
        return [
            (entry.is_tracked, round(entry.doubtful_fraction * 2 * FRAME_COUNT), entry.doubtful_frame_count)
            for entry in entries
        ]

    assert get_queue_rows() == [(True, 0, 0), (True, 20, 10), (True, 20, 10), (False, 0, 0)]
    library.submit_edits(ids[2], "tab", [Edit(1, Unusable(1, 21, 30)), Edit(2, Unusable(None, 25, 30))])
    assert get_queue_rows()[2] == (True, 4, 4)
