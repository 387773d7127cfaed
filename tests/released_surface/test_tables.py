"""Columns and enumerated values in the tables of release 0.1.0."""

from operator import attrgetter

import pandas as pd
import pytest

import plantweb
from plantweb.model.tracks import RootClass, TrackStatus

CALIBRATIONS = {
    "pixels and frames": {},
    "scale only": {"mm_per_px": 0.5},
    "time only": {"interval": "2h"},
    "scale and time": {"mm_per_px": 0.5, "interval": "2h"},
}


@pytest.fixture(scope="module")
def uncalibrated_tables(library_directory, tmp_path_factory):
    """Return the path of a tracks.csv for each kind, with its curves.csv beside it."""
    paths = {}
    for kind, recording in {"shoots": "Bean 3", "roots": "Maize 3"}.items():
        analysis = plantweb.load(recording, data=library_directory)
        paths[kind] = tmp_path_factory.mktemp(kind) / "tracks.csv"
        analysis.tracks.to_csv(paths[kind], index=False)
        analysis.curves.to_csv(paths[kind].with_name("curves.csv"), index=False)
    return paths


@pytest.mark.parametrize("calibration", CALIBRATIONS)
@pytest.mark.parametrize("subject", ["shoots side", "shoots top", "roots"])
def test_analysis_keeps_columns(subject, calibration, uncalibrated_tables, assert_compatible):
    kind, _, view = subject.partition(" ")
    analysis = plantweb.measure(uncalibrated_tables[kind], view=view or None, **CALIBRATIONS[calibration])
    names = ["tracks", "summary", "courses", "curves", "labels", "cycles" if view else "plants"]
    assert_compatible("tables", f"{subject}, {calibration}", {name: list(getattr(analysis, name)) for name in names})


def test_status_and_root_class_keep_values():
    assert {"tracked", "doubtful", "interpolated", "manual", "lost"} <= {status.value for status in TrackStatus}
    assert {"primary", "seminal", "lateral"} <= {root_class.value for root_class in RootClass}


def test_list_recordings_keeps_columns_and_values(library_directory, assert_compatible):
    table = plantweb.list_recordings(data=library_directory)
    values = {name: sorted(set(table[name].tolist())) for name in ("kind", "frames", "tracked", "review")}
    assert_compatible("tables", "list_recordings", {"columns": list(table), "values": values})


@pytest.mark.parametrize("kind", ["shoots", "roots"])
def test_comparison_keeps_columns_and_metrics(kind, library_directory, assert_compatible):
    comparison = plantweb.compare_groups(kind=kind, data=library_directory)
    columns = {name: list(getattr(comparison, name)) for name in ("plants", "groups", "tests", "courses", "left_out")}
    metrics = sorted(set(comparison.groups["metric"]))
    assert_compatible("tables", f"compare_groups {kind}", {"columns": columns, "metrics": metrics})


@pytest.mark.parametrize(("kind", "recording"), [("shoots", "Bean 1"), ("roots", "Maize 1")])
def test_evaluation_keeps_attributes_and_columns(kind, recording, library_directory, tmp_path, assert_compatible):
    tracks = plantweb.load(recording, data=library_directory).tracks
    against = tracks if kind == "shoots" else None
    result = plantweb.evaluate(tracks, tracks, tolerance_px=5, against=against, out=tmp_path / "scores.csv")
    scores, frames, tolerance_px = attrgetter("scores", "frames", "tolerance_px")(result)
    actual = {
        "columns": list(scores),
        "rows": [str(label) for label in scores.iloc[:, 0]],
        "tolerance_px": tolerance_px,
    }
    actual |= {"frame count": len(frames), "file columns": list(pd.read_csv(tmp_path / "scores.csv"))}
    assert_compatible("tables", f"evaluate {kind}", actual)


def test_compare_trackers_keeps_columns_and_methods(shoot_clip, assert_compatible):
    path, tips = shoot_clip
    labels = pd.DataFrame(tips, columns=["x_px", "y_px"]).assign(track=1, frame=range(len(tips)))
    table = plantweb.compare_trackers([(path, labels)], mm_per_px=0.5)
    assert_compatible("tables", "compare_trackers", {"columns": list(table), "methods": table["method"].tolist()})
