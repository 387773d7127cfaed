"""Keys of the files that release 0.1.0 stores. tests/library/test_format.py reads a library of that release."""

import hashlib
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import torch

import plantweb
from plantweb.library.classroom.roster import Classroom
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.library.storage.results import save_result
from plantweb.model.calibration import Ruler
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point
from plantweb.networks.shoots.constants import SHOOT_WEIGHTS_PATH
from plantweb.networks.unet import UNet
from plantweb.pipeline import track
from plantweb.pipeline.cache_key import compute_tracking_key, get_tracker_version

# The class's name in plantweb.corrections, and its positional arguments.
CORRECTIONS = {
    "Bean 1": [
        ("Move", 1, 2, 101.0, 102.0),
        ("Unusable", 1, 3, 4),
        ("Swap", 1, 2, 50),
        ("Label", 1, "Left", "Col-0", "dark"),
        ("TrackOn", 2, 55, 201.0, 102.0),
        ("AddShoot", 0, 50.0, 60.0),
        ("Remove", 3),
        ("Trim", 1, 58),
    ],
    "Maize 1": [
        ("Split", 3, 5),
        ("Join", 3, 6),
        ("Reparent", 5, 2),
        ("Reclass", 4, "seminal"),
        ("AddRoot", 7, ((120.0, 150.0), (170.0, 150.0)), 6),
    ],
}


def query_rows(library_directory, statement, *parameters):
    with closing(sqlite3.connect(library_directory / "library.sqlite")) as connection:
        return connection.execute(statement, parameters).fetchall()


def get_recording_id(library_directory, name):
    return plantweb.list_recordings(data=library_directory).set_index("recording")["recording_id"][name]


def test_database_keeps_tables_and_columns(library_directory, assert_compatible):
    statement = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    columns = {}
    for table, column in sorted(query_rows(library_directory, statement)):
        columns.setdefault(table, []).append(column)
    assert_compatible("storage", "library.sqlite", columns)


@pytest.mark.parametrize("name", CORRECTIONS)
def test_recording_keeps_stored_keys(name, library_copy, list_key_paths, assert_compatible):
    recording_id = get_recording_id(library_copy, name)
    actions = [resolve_name(f"plantweb.corrections:{kind}")(*arguments) for kind, *arguments in CORRECTIONS[name]]
    with closing(Library(library_copy)) as library:
        edits = [Edit(number, action) for number, action in enumerate([*actions, "undo", "redo"], 1)]
        library.submit_edits(recording_id, "outbox", edits, "Ada")
        setup = replace(library.get_recording(recording_id).setup, treatment="dry")
        library.update_setup(recording_id, setup, Ruler((Point(0, 0), Point(20, 0)), 10))
        for verdict in ("returned", "approved") if name == "Maize 1" else ("returned",):
            library.submit_review(recording_id, verdict, "A note.", "Reviewer", library.get_revision(recording_id))

    ((setup_json, clip_json),) = query_rows(
        library_copy, "SELECT setup, clip FROM recordings WHERE id = ?", recording_id
    )
    ((request_json,),) = query_rows(library_copy, "SELECT request FROM results WHERE recording = ?", recording_id)
    history = query_rows(
        library_copy, "SELECT kind, body FROM history WHERE recording = ? ORDER BY number", recording_id
    )
    actual = {"setup": list_key_paths(json.loads(setup_json)), "clip": list_key_paths(json.loads(clip_json))}
    actual |= {"request": list_key_paths(json.loads(request_json))}
    actual |= {"history": {kind: json.loads(body) for kind, body in history}}
    (result_path,) = (library_copy / "recordings" / recording_id).glob("result-*.npz")
    with np.load(result_path) as arrays:
        actual["result arrays"] = sorted(arrays)
    assert_compatible("storage", name, actual)


def test_history_of_released_library_shows_stored_error_and_note(tmp_path):
    data = shutil.copytree(Path(__file__).parents[1] / "library" / "format_1", tmp_path / "library")
    (path,) = plantweb.export("Pea", ["workbook.xlsx"], out=tmp_path, data=data)
    history = pd.read_excel(path, "history").to_csv()
    assert "The picture is too dark there." in history and "Check frame 2." in history


def test_tracker_results_keep_array_names(shoot_clip, scan_directory, tmp_path, assert_compatible):
    video_path, tips = shoot_clip
    unet = plantweb.UnetSettings(search_px=50, update=False)
    shoots = track.track_input(video_path, Setup(tips=(Point(*tips[0]),), method="unet", unet=unet))
    roots = track.track_input(scan_directory / "scan7.png", Setup(kind="roots", sources=(Point(120, 30),)))
    for name, tracking in {"unet result": shoots, "root network result": roots}.items():
        save_result(tracking, tmp_path / "result.npz")
        with np.load(tmp_path / "result.npz") as arrays:
            assert_compatible("storage", name, sorted(arrays))


def test_class_file_keeps_keys(tmp_path, list_key_paths, assert_compatible):
    Classroom(tmp_path).add_student("Ada")
    assert_compatible("storage", "class.json", list_key_paths(json.loads((tmp_path / "class.json").read_bytes())))


def test_recording_zip_keeps_keys(library_directory, tmp_path, list_key_paths, assert_compatible):
    (path,) = plantweb.export("Bean 1", ["recording.zip"], out=tmp_path, data=library_directory)
    with zipfile.ZipFile(path) as archive:
        keys = {name: list_key_paths(json.loads(archive.read(name))) for name in ("plantweb.json", "1/recording.json")}
    assert_compatible("storage", "recording.zip", keys)


@pytest.mark.parametrize(
    ("fields", "request_json"),
    [
        (
            {"tips": (Point(10, 12),)},
            '{"tips": [{"x": 10.0, "y": 12.0, "frame": 0}], "method": "default", "weights": null, "unet": '
            '{"search_px": null, "threshold": 0.75, "jump_px": 30, "spread_px": null, "update": true, '
            '"suspicion": 0.95, "calm": 0.6, "update_limit_s": 3, "colour_filter": false, "every": 1}}',
        ),
        (
            {"kind": "roots", "sources": (Point(50, 10, 2),), "crop": (0, 0, 60, 40), "reference": "cd"},
            '{"sources": [{"x": 50.0, "y": 10.0, "frame": 2}], "crop": [0, 0, 60, 40], "reference": "cd", '
            '"method": "default", "resolution": "high"}',
        ),
    ],
    ids=["shoots", "roots"],
)
def test_result_key_changes_only_with_tracker_version(fields, request_json):
    setup = Setup(**fields)
    expected = hashlib.sha256(f'["ab", {request_json}, "{get_tracker_version(setup)}"]'.encode()).hexdigest()
    assert compute_tracking_key(Clip(64, 48, 6, None, None, "ab"), setup) == expected


def test_unet_keeps_state_dict_keys_and_shapes(assert_compatible):
    shapes = {key: "x".join(map(str, tensor.shape)) for key, tensor in UNet().state_dict().items()}
    assert_compatible("weights", "unet", shapes)


def save_released_weights_layout(shapes, path):
    torch.save(
        {key: torch.zeros([int(size) for size in shape.split("x") if size]) for key, shape in shapes.items()}, path
    )


def test_released_root_weights_are_rejected_with_upgrade_step(scan_directory, tmp_path, read_expected):
    save_released_weights_layout(read_expected("weights")["roots"], tmp_path / "roots.pt")
    with pytest.raises(plantweb.InputError, match=r"root tracker of plantweb 0\.1.*plantweb train"):
        plantweb.track_roots(scan_directory / "scan7.png", sources=[(120, 30)], weights=tmp_path / "roots.pt")


def test_released_default_weights_are_rejected_with_upgrade_step(shoot_clip, tmp_path, read_expected):
    save_released_weights_layout(read_expected("weights")["default"], tmp_path / "beans.pt")
    video_path, tips = shoot_clip
    with pytest.raises(plantweb.InputError, match=r"beans\.pt .* plantweb 0\.1.* run `plantweb train` again"):
        plantweb.track_apex(video_path, tips[:1], weights=tmp_path / "beans.pt")


@pytest.mark.parametrize("method", ["default", "unet"])
def test_track_apex_records_weights_in_run_json(
    method, shoot_clip, tmp_path, read_expected, list_key_paths, assert_compatible
):
    if method == "unet":
        save_released_weights_layout(read_expected("weights")[method], tmp_path / "beans.pt")
    else:
        (tmp_path / "beans.pt").write_bytes(SHOOT_WEIGHTS_PATH.read_bytes())
    video_path, tips = shoot_clip
    unet = plantweb.UnetSettings(search_px=50, update=False) if method == "unet" else None
    plantweb.track_apex(
        video_path, tips[:1], method=method, weights=tmp_path / "beans.pt", unet=unet, out=tmp_path / "run"
    )
    run = json.loads((tmp_path / "run" / "run.json").read_bytes())
    assert_compatible("storage", f"run.json with {method} weights", list_key_paths(run))
