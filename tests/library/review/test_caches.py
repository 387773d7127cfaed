"""The in-memory analysis cache and the summary file."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import pytest

from plantweb.corrections import Move
from plantweb.library.export.exporter import get_recording_charts
from plantweb.library.export.table_cache import RecordingTableCache
from plantweb.library.review import analysis_cache, replay
from plantweb.library.review.edits import Edit
from plantweb.library.review.summaries import build_review_queue_entries
from plantweb.library.storage.cache import SummaryFile
from plantweb.pipeline import analyze


@pytest.fixture
def recording(library, add_shoots):
    return library.get_recording(add_shoots("pot", 10, 20))


def install_spy(monkeypatch, module, name):
    monkeypatch.setattr(module, name, spy := Mock(wraps=getattr(module, name)))
    return spy


def test_concurrent_requests_share_one_analysis(library, recording, monkeypatch):
    analysis_cache._cache.clear()
    measure = install_spy(monkeypatch, analyze, "measure_shoots")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(library.get_analysis, [recording.id] * 4))
    assert measure.call_count == 1


def test_edit_replays_one_correction_and_measures_one_track(library, recording, monkeypatch):
    library.submit_edits(recording.id, "tab", [Edit(number, Move(1, number, 7, 9)) for number in (1, 2, 3)])
    library.get_analysis(recording.id)
    apply = install_spy(monkeypatch, replay, "apply_correction")
    measure = install_spy(monkeypatch, analyze, "measure_shoots")

    library.submit_edits(recording.id, "tab", [Edit(4, Move(2, 5, 7, 9))])
    library.get_analysis(recording.id)
    assert apply.call_count == measure.call_count == 1
    assert set(measure.call_args.args[0].track) == {2}

    library.submit_edits(recording.id, "tab", [Edit(5, "undo")])
    library.update_setup(recording.id, replace(recording.setup, genotype="pgm"))
    assert library.get_analysis(recording.id).summary.genotype.tolist() == ["pgm", "pgm"]
    assert apply.call_count == measure.call_count == 1


def test_rejected_edit_does_not_affect_the_next_revision(library, recording):
    assert library.submit_edits(recording.id, "tab", [Edit(1, Move(9, 5, 7, 9))]).errors
    assert not library.submit_edits(recording.id, "tab", [Edit(2, Move(1, 5, 7, 9))]).errors
    assert library.list_corrections(recording.id) == [Move(1, 5, 7, 9)]


def test_charts_are_cached_until_the_next_revision(library, recording):
    charts = get_recording_charts(library, recording)
    assert get_recording_charts(library, recording) is charts
    library.submit_edits(recording.id, "tab", [Edit(1, Move(1, 5, 7, 9))])
    assert get_recording_charts(library, recording) is not charts


def test_summary_file_accumulates_members(library, recording):
    revision = library.get_revision(recording.id)
    build_review_queue_entries(library, [recording])
    table_cache = RecordingTableCache(library, recording, revision)
    assert not table_cache.is_populated
    table_cache.populate()
    assert table_cache.is_populated and SummaryFile(recording, revision).has_member("summary.json")


def test_writing_a_summary_file_deletes_only_stale_cache_files(library, recording):
    persistent_paths = set(recording.directory.iterdir())
    for name in ("summary.zip", "overview.json", "tables.zip", "report.html", "batch.arrow"):
        (recording.directory / f"{'0a' * 12}-{name}").write_text("stale")
    assert build_review_queue_entries(library, [recording])[0].is_tracked
    summary_file = SummaryFile(recording, library.get_revision(recording.id))
    assert set(recording.directory.iterdir()) == persistent_paths | {summary_file.path}
