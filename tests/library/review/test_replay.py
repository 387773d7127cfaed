"""Seeded random sequences of edits, undos and redos by two authors."""

from dataclasses import replace
from random import Random

import numpy as np
import pandas as pd
import pytest

from plantweb import pipeline
from plantweb.corrections import (
    CORRECTION_TYPES,
    AddRoot,
    AddShoot,
    DrawStem,
    Join,
    Keyframe,
    Label,
    Move,
    Reclass,
    Remove,
    Reparent,
    Split,
    Swap,
    TrackOn,
    Trim,
    Unusable,
)
from plantweb.library.review import analysis_cache
from plantweb.library.review.edits import Edit
from plantweb.model.tracks import Point, RootClass

STEP_COUNT = 30
AUTHORS = "Ada", "Ben"


def generate_action(random, clip, is_roots):
    """Return a random action, which is usually but not always valid."""
    track, other = random.choices(range(1, 8 if is_roots else 5), k=2)
    first, frame = sorted(random.choices(range(clip.frames + 1), k=2))
    x, y = random.uniform(0.3, 0.7) * clip.width, random.uniform(0, 1.05) * clip.height
    common_actions = [
        Move(track, frame, x, y),
        Unusable(random.choice([track, track, None]), frame - 1, frame),
        Remove(track),
        Trim(first // 2, frame),
        Label(random.choice([1, track]), genotype=random.choice("ab")),
        Swap(track, other, frame),
    ]
    root_actions = [
        Split(track, frame),
        Join(track, other),
        Reclass(track, random.choice(list(RootClass))),
        Reparent(track, other),
        AddRoot(frame, ((x, y), (x + 60, y - 9)), first),
    ]
    shoot_actions = [
        AddShoot(frame, x, y),
        TrackOn(track, frame, x, y),
        Keyframe(track, frame, x, y),
        DrawStem(track, frame, ((x, y), (x + 9, y - 60))),
    ]
    specific_actions = root_actions if is_roots else shoot_actions
    return random.choice(
        [*common_actions, *specific_actions, *specific_actions, "undo", "undo", "undo", "redo", "redo"]
    )


def check_invariants(tracking):
    table = tracking.table
    for _, frames in table.groupby("track").frame:
        assert frames.tolist() == list(range(frames.min(), len(tracking.camera)))
    assert (table.x_px.isna() == (table.status == "lost")).all()
    if "root_class" not in table:
        return
    end_points = tracking.curves.groupby(["track", "frame"], as_index=False).last().merge(table, on=["track", "frame"])
    assert (
        np.allclose(end_points[["x_px_x", "y_px_x"]], end_points[["x_px_y", "y_px_y"]])
        and (end_points.length_px >= 0).all()
    )
    hierarchy = table[["track", "plant", "root_class", "parent"]].drop_duplicates().set_index("track")
    assert hierarchy.index.is_unique and hierarchy.parent[hierarchy.root_class != "lateral"].isna().all()
    parents = hierarchy.parent.dropna().to_dict()
    for track, parent in parents.items():
        assert hierarchy.plant[track] == hierarchy.plant[parent]
        for _ in parents:
            parent = parents.get(parent)
        assert parent is None


@pytest.fixture(params=["shoots", "roots", "roots again"])
def recording_id(request, library, video, add_static_result, build_root_tracking):
    if request.param == "shoots":
        return add_static_result(
            library, library.add_from_path(video).id, Point(50, 60), Point(150, 60), Point(250, 60)
        )
    tracking, clip, setup = build_root_tracking(np.arange(0, 101, 10), sway_deg=1, bump_px=7)
    return library.add_with_result(video, setup, tracking, copy=False, clip=replace(clip, pictures=False)).id


def test_random_edits_preserve_invariants_and_can_be_undone(library, recording_id, request):
    random, clip = Random(request.node.name), library.get_recording(recording_id).clip
    original, outboxes = library.get_tracking(recording_id), {author: [] for author in AUTHORS}

    def submit_action(author, action):
        outboxes[author].append(Edit(len(outboxes[author]) + 1, action))
        return library.submit_edits(recording_id, author, outboxes[author], author).errors

    def list_applied_ids(author):
        return [
            entry.id
            for entry in library.get_audit_log(recording_id)
            if entry.author == author and entry.kind in CORRECTION_TYPES and entry.is_applied
        ]

    for step in range(STEP_COUNT):
        author, other = random.sample(AUTHORS, 2)
        audit_log, other_authors_ids, tracking = (
            library.get_audit_log(recording_id),
            list_applied_ids(other),
            library.get_tracking(recording_id),
        )
        errors = submit_action(author, generate_action(random, clip, "root_class" in original.table))
        expected_ids = [entry.id for entry in audit_log] + ([] if errors else [audit_log[-1].id + 1])
        assert [entry.id for entry in library.get_audit_log(recording_id)] == expected_ids
        assert list_applied_ids(other) == other_authors_ids and not (
            errors and library.get_tracking(recording_id) is not tracking
        )
        check_invariants(library.get_tracking(recording_id))
        if step % 10 >= 8:
            analysis = library.get_analysis(recording_id)
            expected = pipeline.analyse(
                original, clip, library.get_recording(recording_id).setup, library.list_corrections(recording_id)
            )
            for name in ("tracks", "summary", "courses", "cycles", "plants", "curves"):
                pd.testing.assert_frame_equal(getattr(analysis, name), getattr(expected, name))

    revision, tracking = library.get_revision(recording_id), library.get_tracking(recording_id)
    analysis_cache._cache.clear()
    assert all(
        library.submit_edits(recording_id, author, edits, author).errors == [] for author, edits in outboxes.items()
    )
    assert library.get_revision(recording_id) == revision and library.get_tracking(recording_id).table.equals(
        tracking.table
    )
    for entry in reversed(library.get_audit_log(recording_id)):
        if entry.kind in CORRECTION_TYPES and entry.is_applied:
            assert submit_action(entry.author, "undo") == []
    assert (
        library.get_tracking(recording_id).table.equals(original.table)
        and library.get_recording(recording_id).setup.trim is None
    )
