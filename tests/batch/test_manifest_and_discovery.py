"""Batch entries from a directory or a manifest. No recording is opened, so the recordings are empty files."""

from pathlib import Path

import pandas as pd
import pytest

import plantweb
from plantweb.batch.discovery import find_batch_entries
from plantweb.batch.entries import BatchEntry
from plantweb.batch.manifest import read_manifest
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.model.unet_settings import UnetSettings

MANIFEST_TEXT = """recording,kind,x_px,y_px,genotype,treatment,mm_per_px,interval
tray/a.mp4,shoots,120.5,80,Col-0,None,0.25,2min
tray/a.mp4,,200,90,pgm,None,,
plate,roots,,,007,,0.05,6 h
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_empty_files("tray/a.mp4", "plate/1.png")


def create_empty_files(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def parse_manifest(text, kind=None, **defaults):
    Path("plan.csv").write_bytes(text.encode())
    return read_manifest(Path("plan.csv").absolute(), BatchEntry("", Path(), Setup(**defaults)), kind)


def test_read_manifest_groups_rows_by_recording():
    (shoots, roots), remarks = parse_manifest(MANIFEST_TEXT)
    assert shoots.setup.tips == (Point(120.5, 80), Point(200, 90)) and shoots.path == Path("tray/a.mp4").resolve()
    assert shoots.plant_labels == [{"genotype": "Col-0"}, {"genotype": "pgm"}]
    assert (shoots.setup.treatment, shoots.setup.calibration) == ("None", Calibration(0.25, 120))
    assert (roots.setup.kind, roots.setup.genotype, roots.setup.sources, remarks) == ("roots", "007", (), [])


def test_root_settings_apply_to_roots_and_default_weights_to_one_kind():
    text = "recording,kind,polarity,plant\ntray/a.mp4,shoots,,1\nplate,roots,Bright,2\n"
    (shoots, roots), _ = parse_manifest(text, plant_type="dicot")
    assert [(entry.setup.polarity, entry.setup.plant_type) for entry in (shoots, roots)] == [
        ("auto", "auto"),
        ("bright", "dicot"),
    ]
    default_entry = BatchEntry("", Path(), Setup(), weights=Path("plate/1.png").absolute())
    for rows, expected in ((text, [True, False]), (text.replace("shoots", "roots"), [True, True])):
        Path("plan.csv").write_text(rows)
        entries, _ = read_manifest(Path("plan.csv").absolute(), default_entry, None)
        assert [bool(entry.setup.weights) for entry in entries] == expected
    with pytest.raises(plantweb.InputError, match="polarity is not for shoots"):
        parse_manifest(text.replace("shoots,", "shoots,dark"))


def test_read_manifest_accepts_spreadsheet_formatting():
    spreadsheet_text = (
        "\ufeffTrial 3;;;;;;;;\r\n;;;;;;;;\r\n"
        " Recording ;Kind;X (px);Y (px);Genotype;Treatment;mm per px;Interval;Sown\r\n"
        "tray/a.mp4 ;Shoots;120,5;80;Col-0 ;None;0,25;2 min;May\r\n;;;;;;;;\r\n"
        "tray\\a.mp4;;200;90;pgm;None;;;\r\nplate;ROOTS;;;007;;0,05;6h;\r\n;;;;;;;;\r\n"
    )
    assert parse_manifest(spreadsheet_text) == (
        parse_manifest(MANIFEST_TEXT)[0],
        ["These columns of the manifest are not used: Sown."],
    )
    pd.read_csv("plan.csv", dtype={"genotype": str}, keep_default_na=False).to_excel("plan.xlsx", startrow=2)
    assert (
        read_manifest(Path("plan.xlsx").absolute(), BatchEntry("", Path(), Setup()), None)[0]
        == parse_manifest(MANIFEST_TEXT)[0]
    )


def test_read_manifest_parses_all_options_and_applies_defaults():
    create_empty_files("rig.png")
    shoots, roots = parse_manifest(
        "recording,kind,x_px,y_px,frame,base_x_px,base_y_px,view,first_frame,duration,method,unet_every,unet_update,"
        "crop_left,crop_top,crop_right,crop_bottom,reference,resolution\n"
        "tray/a.mp4,,1,2,3,4,5,top,10,9h,unet,2,no\nplate,roots,,,,,,,,,,,,0,10,500,400,rig.png,low\n",
        "shoots",
        calibration=Calibration(0.1, 60),
    )[0]
    assert (shoots.setup.bases, shoots.setup.view, shoots.trim) == ((Point(4, 5, 3),), "top", (10, None))
    assert shoots.setup.unet == UnetSettings(every=2, update=False)
    assert (shoots.setup.calibration, roots.setup.calibration) == (Calibration(0.1, None, 32400), Calibration(0.1, 60))
    assert (roots.setup.crop, roots.setup.resolution, roots.reference.name) == ((0, 10, 500, 400), "low", "rig.png")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("plate,", "plates,", "Line 4: There is no 'plates'"),
        ("plate,roots", "plate,", "Line 4: Say under kind"),
        ("plate,roots", "plate,root", "Line 4: Under kind, write shoots or roots"),
        ("6 h", "6", "Line 4: The time '6' needs a number and a unit"),
        ("0.05", "-1", "Line 4: The scale must be a positive"),
        ("0.05", "5 cm", "Line 4 has '5 cm' under mm_per_px"),
        ("None,,", "None,0.3,", "Lines 2, 3: .* differ under mm_per_px"),
        ("200,90", "200,", "Line 3: Fill in all of x_px, y_px"),
        ("200,90", "120.5,80", "Lines 2, 3: .* each needs an x_px and y_px of its own"),
        ("tray/a.mp4,,", ",,", "Line 3: The recording is missing"),
        ("s,", "z,", "Line 2: .* Line 4: "),
        ("mm_per_px", "mm per pixel", "if it means mm_per_px"),
        ("interval", "Interval (min)", "if it means interval"),
        ("x_px,y_px", "x,y", "if it means x_px"),
        ("recording", "file", "No column is named recording"),
        ("treatment", "genotype", "two columns named genotype"),
        ("treatment", "method", "Lines 2, 3: There is no method 'none'"),
    ],
)
def test_manifest_error_names_its_row_before_anything_is_written(old, new, message):
    Path("plan.csv").write_text(MANIFEST_TEXT.replace(old, new))
    with pytest.raises(plantweb.InputError, match=message):
        plantweb.track_batch("plan.csv", out="out")
    assert not Path("out").exists()


@pytest.mark.parametrize(("kind", "top_level_images"), [("shoots", []), ("roots", ["scan.tif"])])
def test_find_batch_entries_classifies_directory_contents(kind, top_level_images):
    create_empty_files(
        "b10.MOV", "b9.zip", "scan.tif", "notes.txt", "._b10.MOV", "tray/ruler.jpg", "earlier/library.sqlite"
    )
    create_empty_files("earlier/previews/0.jpg", "tray/p/1.jpg", "tray/p/2.jpg", "tray/p/3.jpg", "tray/p/film.mp4")
    Path("tray/again").symlink_to(Path.cwd())
    entries, remarks = find_batch_entries(Path.cwd(), BatchEntry("", Path(), Setup(kind=kind)))
    assert [entry.name for entry in entries] == [
        "b9.zip",
        "b10.MOV",
        "plate",
        *top_level_images,
        "tray/a.mp4",
        "tray/p",
    ]
    assert all(name in " ".join(remarks) for name in ("scan.tif", "ruler.jpg", "film.mp4"))


def test_directory_batch_requires_a_kind_and_recordings():
    with pytest.raises(plantweb.InputError, match="Say with --kind"):
        plantweb.track_batch("tray", out="out")
    with pytest.raises(plantweb.InputError, match="give the folder above it"):
        plantweb.track_batch("plate", kind="shoots", out="out")


def test_read_manifest_reads_target_kinds_and_camera_columns():
    header = "recording,x_px,y_px,target_kind,stabilise,fixed_x_px,fixed_y_px,fixed_frame\n"
    [entry], _ = parse_manifest(f"{header}tray/a.mp4,1,2,,No,5,6,7\ntray/a.mp4,3,4,Point,,,,\n", "shoots")
    setup = entry.setup
    assert (setup.target_kinds, setup.is_stabilized, setup.fixed_point) == (("auto", "point"), False, Point(5, 6, 7))


@pytest.mark.parametrize(("genotypes", "expected_labels"), [(["pgm"], [{}, {}]), (["a", "b"], None)])
def test_read_manifest_reads_keyframes_with_one_row_for_all_tracks_or_each(genotypes, expected_labels):
    Path("tray/points.csv").write_text("track,frame,x_px,y_px\n1,0,1,2\n2,0,3,4\n2,9,5,6\n")
    rows = "".join(f"tray/a.mp4,tray/points.csv,apex,{genotype}\n" for genotype in genotypes)
    [entry], _ = parse_manifest(f"recording,keyframes,target_kind,genotype\n{rows}", "shoots")
    assert (entry.setup.tips, entry.setup.keyframes) == ((Point(1, 2), Point(3, 4)), ((), (Point(5, 6, 9),)))
    assert entry.setup.target_kinds == ("apex", "apex")
    assert entry.plant_labels == (expected_labels or [{"genotype": "a"}, {"genotype": "b"}])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("recording,keyframes,x_px,y_px\ntray/a.mp4,points.csv,1,2", "keyframes replaces x_px and y_px"),
        ("recording,keyframes\ntray/a.mp4,points.csv\ntray/a.mp4,", "2 rows, but the keyframes have 1 track"),
        ("recording,keyframes,method\ntray/a.mp4,points.csv,klt", "track 1 has 2 keyframes"),
        ("recording,target_kind\ntray/a.mp4,leaf", "write auto or apex or point, not 'leaf'"),
        ("recording,target_kind\ntray/a.mp4,point", "needs x_px and y_px"),
        ("recording,fixed_x_px\ntray/a.mp4,5", "Fill in all of fixed_x_px, fixed_y_px"),
        ("recording,fixed_frame\ntray/a.mp4,5", "fixed_frame belongs to a fixed point"),
        ("recording,kind,stabilise\nplate,roots,no", "stabilise is not for roots"),
        ("recording,stabilize\ntray/a.mp4,no", "if it means stabilise"),
    ],
)
def test_read_manifest_rejects_invalid_shoot_settings(text, expected):
    Path("points.csv").write_text("track,frame,x_px,y_px\n1,0,1,2\n1,9,5,6\n")
    with pytest.raises(plantweb.InputError, match=expected):
        parse_manifest(text, "shoots")


def test_experiment_column_overrides_the_default():
    entries, remarks = parse_manifest(
        "recording,Experiment\ntray/a.mp4,Tropism\nplate,\n", "shoots", experiment="growth"
    )
    assert [entry.setup.experiment for entry in entries] == ["tropism", "growth"] and not remarks


@pytest.mark.parametrize(("cell", "message"), [("tropsim", "Under experiment, write"), ("germination", "with shoots")])
def test_experiment_column_rejects_misspelt_or_unsuitable_kind(cell, message):
    with pytest.raises(plantweb.InputError, match=message):
        parse_manifest(f"recording,experiment\ntray/a.mp4,{cell}\n", "shoots")


@pytest.mark.parametrize("header", ["Experiment", "Experiment ID"])
def test_experiment_column_with_trial_names_is_ignored(header):
    (entry,), remarks = parse_manifest(f"recording,{header}\ntray/a.mp4,Spring 3\n", "shoots")
    assert entry.setup.experiment is None and remarks == [f"These columns of the manifest are not used: {header}."]
