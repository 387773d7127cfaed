"""Names and layouts of the files that release 0.1.0 writes for a run, a batch and a download."""

import json
import zipfile
from operator import attrgetter
from xml.etree import ElementTree

import pandas as pd
import pytest

import plantweb
from plantweb.cli import main

COMMON_DOWNLOADS = ["workbook.xlsx", "summary.csv", "tracks.csv", "courses.csv", "curves.csv", "charts-svg.zip"]
RECORDING_DOWNLOADS = [*COMMON_DOWNLOADS, "report.html", "video.mp4", "recording.zip"]
SELECTION_DOWNLOADS = [
    *COMMON_DOWNLOADS,
    *("comparison.html", "comparison.xlsx", "comparison.csv", "groups.csv", "tests.csv"),
    *("reports.zip", "videos.zip", "recordings.zip"),
]
# A string selects one recording, and a list makes a selection.
DOWNLOADS = {
    "shoot recording": ("Bean 1", [*RECORDING_DOWNLOADS, "cycles.csv", "plant-tracer.csv", "speed.png", "speed.svg"]),
    "root recording": ("Maize 1", [*RECORDING_DOWNLOADS, "plants.csv", "roots.rsml", "root-system.svg"]),
    "shoot selection": (["Bean 1"], [*SELECTION_DOWNLOADS, "cycles.csv", "plant-tracer.zip"]),
    "top view recording": ("Bean 4", ["charts-svg.zip"]),
    "top view selection": (["Bean 4"], ["charts-svg.zip", "comparison.csv"]),
    "root selection": (["Maize 1"], [*SELECTION_DOWNLOADS, "plants.csv", "rsml.zip"]),
}


@pytest.fixture
def describe_files(list_key_paths):
    """Map each file's name to its columns, sheets, entries, keys or XML names."""

    def describe_file(path):
        match path.suffix:
            case ".csv":
                return list(pd.read_csv(path, nrows=0))
            case ".xlsx":
                return {name: list(sheet) for name, sheet in pd.read_excel(path, None, nrows=0).items()}
            case ".json":
                return list_key_paths(json.loads(path.read_bytes()))
            case ".zip":
                with zipfile.ZipFile(path) as archive:
                    # A result's name holds a key that changes with the tracker's version.
                    return sorted({name.partition("result-")[0] for name in archive.namelist()})
            case ".rsml":
                elements = list(ElementTree.parse(path).iter())
                attributes = {f"{element.tag}@{key}" for element in elements for key in element.attrib}
                functions = {f"function {element.get('name')}" for element in elements if element.tag == "function"}
                return sorted({element.tag for element in elements} | attributes | functions)
        return "not empty" if path.stat().st_size else "empty"

    return lambda paths: {path.name: describe_file(path) for path in sorted(paths)}


@pytest.mark.parametrize("subject", DOWNLOADS)
def test_downloads_keep_names_and_layout(subject, library_directory, tmp_path, describe_files, assert_compatible):
    paths = plantweb.export(*DOWNLOADS[subject], out=tmp_path, data=library_directory)
    assert_compatible("output_files", subject, describe_files(paths))


def test_png_charts_keep_names(library_directory, tmp_path, describe_files, assert_compatible):
    paths = plantweb.export("Bean 3", ["charts-png.zip"], out=tmp_path, data=library_directory)
    assert_compatible("output_files", "png charts", describe_files(paths))


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("Bean 1", ["Bean 1-report.html", "Bean 1-workbook.xlsx"]),
        (["Maize 3"], ["roots-comparison.html", "roots-comparison.xlsx"]),
    ],
)
def test_export_defaults_to_report_and_workbook(subject, expected, library_directory, tmp_path):
    assert [path.name for path in plantweb.export(subject, out=tmp_path, data=library_directory)] == expected


def test_shoot_run_keeps_files(shoot_clip, tmp_path, describe_files, assert_compatible):
    plantweb.track_apex(shoot_clip[0], mm_per_px=0.5, interval="2min", out=tmp_path / "run")
    assert_compatible("output_files", "track apex", describe_files((tmp_path / "run").iterdir()))
    worksheet = pd.read_csv(tmp_path / "run" / "plant_tracer_worksheet.csv")
    assert_compatible("output_files", "worksheet numbers", worksheet["number"].unique().tolist())
    plantweb.measure(tmp_path / "run" / "tracks.csv", out=tmp_path / "measured")
    assert_compatible("output_files", "measure", describe_files((tmp_path / "measured").iterdir()))


def test_root_run_keeps_files(scan_directory, tmp_path, describe_files, assert_compatible):
    plantweb.track_roots(scan_directory, [(120, 30)], mm_per_px=0.5, interval="6h", out=tmp_path)
    assert_compatible("output_files", "track roots", describe_files(tmp_path.iterdir()))


def test_batch_keeps_manifest_columns_files_and_exit_statuses(
    shoot_clip, scan_directory, tmp_path, capsys, describe_files, list_key_paths, assert_compatible
):
    video_path, ((x_px, y_px), *_) = shoot_clip
    (tmp_path / "damaged.mp4").write_bytes(b"not a video")
    rows = [
        {"recording": video_path, "kind": "shoots", "method": "klt", "x_px": x_px, "y_px": y_px, "frame": "1"}
        | {"base_x_px": 120, "base_y_px": 190, "name": "Left", "genotype": "Col-0", "treatment": "dark", "view": "top"}
        | {"mm_per_px": 0.5, "interval": "2min", "first_frame": "1", "last_frame": "3", "my_notes": "ignored"},
        {"recording": scan_directory, "kind": "roots", "method": "forward", "resolution": "low", "duration": "2d"}
        | {"x_px": 120, "y_px": 30, "crop_left": "8", "crop_top": "4", "crop_right": "232", "crop_bottom": "316"},
        {"recording": "damaged.mp4", "kind": "shoots", "method": "unet", "weights": "", "reference": ""}
        | {"unet_search_px": 64, "unet_threshold": 0.5, "unet_jump_px": 40, "unet_spread_px": 10, "unet_update": "no"}
        | {"unet_suspicion": 0.9, "unet_calm": 0.7, "unet_update_limit_s": 1, "unet_colour_filter": "yes"}
        | {"unet_every": "2"},
    ]
    manifest, manifest_path, output_directory = pd.DataFrame(rows), tmp_path / "plan.csv", tmp_path / "out"
    manifest.to_csv(manifest_path, index=False)
    arguments = ["batch", str(manifest_path), "--out", str(output_directory), "--workers", "1"]
    assert main(arguments) == 1

    # The command names the columns that it ignores.
    (ignored_line,) = (line for line in capsys.readouterr().out.splitlines() if "my_notes" in line)
    assert not [name for name in ("unet_", "weights", "reference") if name in ignored_line]
    table = pd.read_csv(output_directory / "recordings.csv")
    assert table["state"].tolist() == ["tracked", "tracked", "failed"]
    assert_compatible("output_files", "batch", describe_files(output_directory.glob("*.csv")))
    for kind, recording_id in zip(["shoots", "roots"], table["recording_id"], strict=False):
        memo = json.loads((output_directory / "recordings" / recording_id / "batch.json").read_bytes())
        setup = {key: value for key, value in memo["setup"].items() if key != "name"}  # the name is a temporary path
        assert_compatible("output_files", f"batch.json {kind}", {"keys": list_key_paths(memo), "setup": setup})

    manifest[:2].to_csv(manifest_path, index=False)
    assert main(arguments) == 0
    manifest[:2].assign(mm_per_px=[0.25, None]).to_csv(manifest_path, index=False)
    result = plantweb.track_batch(manifest_path, out=output_directory, workers=1)
    recordings, failures, summary_path = attrgetter("recordings", "failures", "summary_path")(result)
    assert recordings["state"].tolist() == ["updated", "skipped"]
    assert failures.empty and list(failures) == list(recordings) == list(table)
    assert summary_path == output_directory / "summary.csv"
