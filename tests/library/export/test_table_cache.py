import time

import numpy as np
import pandas as pd
import pytest

from plantweb.corrections import Label, Move
from plantweb.library import precompute
from plantweb.library.export import table_cache
from plantweb.library.export.exporter import export_library_files
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.export.selection import Selection
from plantweb.library.export.table_cache import RecordingTableCache
from plantweb.library.precompute import run_background_precompute
from plantweb.library.review.edits import Edit
from plantweb.library.review.manager import ReviewManager
from plantweb.library.storage.cache import SUMMARY_CACHE_FILE_NAME
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking


@pytest.fixture
def export_table(library, tmp_path_factory):
    def export(name, **filters):
        selection = Selection([recording.id for recording in library.list_recordings()], "shoots", **filters)
        (path,) = export_library_files(library, selection, [name], tmp_path_factory.mktemp("out"))
        return pd.read_csv(path)

    return export


def test_cached_tables_need_no_analysis_and_reflect_every_change(library, add_shoots, export_table, monkeypatch):
    first_id, _ = add_shoots("first", 10, 20, genotype="WT"), add_shoots("second", 30)
    cold = export_table("tracks.csv")
    with monkeypatch.context() as patch:
        patch.delattr(ReviewManager, "get_analysis")
        assert export_table("tracks.csv").equals(cold)
        assert export_table("summary.csv", genotypes=["wt"]).track.tolist() == [1, 2]

    library.submit_edits(first_id, "tab", [Edit(1, Move(2, 5, 7, 9)), Edit(2, Label(2, genotype="pgm"))])
    library.submit_review(first_id, "approved", "", "Ada", library.get_revision(first_id))
    moved = export_table("tracks.csv", genotypes=["pgm"]).set_index("frame").loc[5]
    assert moved[["recording", "review", "track", "x_px"]].tolist() == ["first", "approved", 2, 7]
    (summary_path,) = library.get_recording(first_id).directory.glob(f"*{SUMMARY_CACHE_FILE_NAME}")
    expected = export_table("tracks.csv")
    summary_path.write_bytes(summary_path.read_bytes()[:100])
    assert export_table("tracks.csv").equals(expected)


def test_table_above_the_row_limit_is_computed_on_demand(add_shoots, export_table, monkeypatch):
    monkeypatch.setattr(table_cache, "MAX_CACHED_TABLE_ROWS", 40)
    add_shoots("two", 10, 20), add_shoots("one", 30)
    assert export_table("tracks.csv").recording.value_counts().to_dict() == {"two": 62, "one": 31}


def test_idle_recording_is_precomputed_in_the_background(library, add_shoots, export_table, monkeypatch):
    monkeypatch.setattr(precompute, "PRECOMPUTE_DEBOUNCE_S", 0.05)
    monkeypatch.setattr(precompute, "BACKGROUND_NICENESS", 0)
    monkeypatch.delattr(ReviewManager, "get_analysis")  # in this process
    with run_background_precompute(library):
        recording = library.get_recording(add_shoots("pot", 10))
        cache = RecordingTableCache(library, recording, library.get_revision(recording.id))
        deadline = time.monotonic() + 120
        while not cache.is_populated and time.monotonic() < deadline:
            time.sleep(0.05)
    assert export_table("summary.csv").mean_speed_mm_h.tolist() == pytest.approx([10], rel=0.01)
    assert len(compare_stored_recordings(library, library.list_recordings(), "shoots").plants) == 1


def test_empty_column_concatenates_with_a_text_column(library, video, export_table):
    frame = np.arange(100)
    orbit = {"track": 1, "frame": frame, "x_px": 100 + 20 * np.cos(frame / 3), "y_px": 100 + 20 * np.sin(frame / 3)}
    tracking = Tracking(
        pd.DataFrame(orbit).assign(confidence=1.0, status="tracked"), np.tile(np.eye(2, 3), (100, 1, 1))
    )
    for view in ("side", "top"):
        setup = Setup(tips=(Point(120, 100),), view=view, name=view)
        library.add_with_result(video, setup, tracking, copy=True, clip=Clip(320, 240, 100, None, None, view))
    for name in ("summary.csv", "cycles.csv"):
        directions = export_table(name).fillna({"direction": ""}).groupby("recording").direction.agg(set)
        assert directions.to_dict() == {"side": {""}, "top": {"clockwise"}}
