"""The background search for scale proposals."""

import threading
from contextlib import closing

import numpy as np
import pytest

from plantweb.errors import InputError
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.jobs import scale_search
from plantweb.library.review.summaries import build_review_queue_entries
from plantweb.library.service import Library
from plantweb.library.storage.scale_proposals import get_scale_proposals_path, save_scale_proposals
from plantweb.media.encoding import write_video
from plantweb.model.calibration import Ruler
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.model.tracks import Point

PROPOSALS = ScaleProposals(Ruler((Point(1.5, 2), Point(41.5, 2)), 10))


@pytest.mark.parametrize("has_failure", [False, True])
def test_poll_never_waits_and_searches_once(tmp_path, monkeypatch, has_failure):
    is_released, searched_paths = threading.Event(), []

    def read_scale_proposals(path, clip):
        searched_paths.append(path)
        assert is_released.wait(60)
        if has_failure:
            raise InputError("unreadable")
        return PROPOSALS

    monkeypatch.setattr(scale_search, "read_scale_proposals", read_scale_proposals)
    write_video(tmp_path / "clip.mp4", np.full((4, 48, 64, 3), 90, np.uint8))
    with closing(Library(tmp_path / "library")) as library:
        recording = library.add_from_path(tmp_path / "clip.mp4")
        assert [library.poll_scale_proposals(recording.id) for _ in range(30)] == [None] * 30
        is_released.set()
        scale_search._search_executor.submit(int).result()  # runs after the search
        assert library.poll_scale_proposals(recording.id) == (ScaleProposals() if has_failure else PROPOSALS)
        assert library.get_recording(recording.id).setup.calibration.mm_per_px is None
    assert searched_paths == [recording.source]


def test_scale_that_disagrees_with_later_proposals_is_a_warning(library, video, add_static_result):
    id = library.add_from_path(video).id
    add_static_result(library, id, Point(50, 60))

    def find_warnings():
        """Return whether the analysis, the review queue and the report have the warning."""
        (entry,) = build_review_queue_entries(library, library.list_recordings())
        texts = library.get_analysis(id).findings, entry.warnings, RecordingExporter(library, id).render_report()
        return ["2.0 times too long" in str(text) for text in texts]

    recording = library.update_setup(id, library.get_recording(id).setup, Ruler(given_mm_per_px=0.5))
    assert find_warnings() == [False] * 3
    save_scale_proposals(recording.directory / "scale-of-an-earlier-version.json", PROPOSALS)
    assert find_warnings() == [True] * 3
    save_scale_proposals(path := get_scale_proposals_path(recording), PROPOSALS)
    assert list(recording.directory.glob("scale-*")) == [path]
    library.update_setup(id, recording.setup, PROPOSALS.ruler)
    assert find_warnings() == [False] * 3
