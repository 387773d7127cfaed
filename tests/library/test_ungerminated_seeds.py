"""A series in which no seed germinates, from tracking to every download."""

import io
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import plantweb.api as api
from plantweb.corrections import AddRoot, Move, Remove, TraceRoot, Trim, Unusable
from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.export.exporter import export_library_files
from plantweb.library.export.formats import list_recording_formats, list_selection_formats
from plantweb.library.export.selection import Selection, SelectionExporter
from plantweb.library.review.summaries import build_review_queue_entries
from plantweb.library.service import Library
from plantweb.library.storage.results import get_result_path, save_result
from plantweb.metrics.experiment import infer_experiment
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.track import track_input

SEEDS = (Point(60, 50), Point(160, 50), Point(260, 50))
SETUP = Setup(kind="roots", sources=SEEDS, experiment="germination", calibration=Calibration(0.1, 3600))
ADVICE = "--experiment germination"


def write_scans(directory, radicle_lengths_px=(0, 0, 0, 0), gray_level=40):
    """Write a scan of `SEEDS` for each length of the first seed's radicle."""
    directory.mkdir()
    for scan, length_px in enumerate(radicle_lengths_px):
        image = np.random.default_rng(scan).normal(gray_level, 2, (240, 320)).astype(np.uint8)
        for seed in SEEDS:
            cv2.circle(image, (seed.x, seed.y - 5), 6, 230 - gray_level, -1)
        if length_px:
            cv2.line(image, (60, 50), (60, 50 + length_px), 230, 3)
        Image.fromarray(image).save(directory / f"{scan}.png")
    return directory


@pytest.fixture(scope="module")
def ungerminated(tmp_path_factory):
    directory = write_scans(tmp_path_factory.mktemp("input") / "none")
    return directory, track_input(directory, SETUP)


@pytest.fixture(scope="module")
def germinated(tmp_path_factory):
    directory = write_scans(tmp_path_factory.mktemp("input") / "one", (0, 0, 60, 120))
    return directory, track_input(directory, SETUP)


def add_dish(library, dish, **changes):
    return library.add_with_result(dish[0], replace(SETUP, **changes), dish[1], copy=True).id


def get_germinated(library, recording_id):
    return library.get_analysis(recording_id).seeds.germinated.tolist()


def test_no_root_is_an_error_in_another_experiment_or_a_single_scan(ungerminated):
    directory = ungerminated[0]
    for path, experiment in ((directory, None), (directory, "growth"), (directory / "0.png", "germination")):
        with pytest.raises(InputError, match=f"No root was found.*{ADVICE}"):
            track_input(path, replace(SETUP, experiment=experiment))


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_published_methods_give_an_empty_result(tmp_path, method):
    tracking = track_input(write_scans(tmp_path / "scans", gray_level=220), replace(SETUP, method=method))
    assert tracking.table.empty and len(tracking.sources) == 3


@pytest.mark.parametrize("calibration", [{}, {"interval": "1h", "mm_per_px": 0.1}])
def test_run_directory_is_written_and_measured_again(ungerminated, tmp_path, calibration):
    sources = [(seed.x, seed.y) for seed in SEEDS]
    analysis = api.track_roots(
        ungerminated[0], sources=sources, experiment="germination", out=tmp_path / "run", **calibration
    )
    assert analysis.summary.empty and analysis.seeds.germinated.tolist() == [False] * 3
    assert analysis.timeline.frame.tolist() == [0, 1, 2, 3]
    assert "0 of 3" in (tmp_path / "run" / "report.html").read_text()
    assert ElementTree.parse(tmp_path / "run" / "roots.rsml").findall("scene/*") == []

    api.measure(tmp_path / "run" / "tracks.csv", out=tmp_path / "again")
    for name in ("seeds.csv", "summary.csv", "plants.csv"):
        assert (tmp_path / "again" / name).read_text() == (tmp_path / "run" / name).read_text()
    with pytest.raises(InputError, match=ADVICE):
        api.measure(tmp_path / "run" / "tracks.csv", experiment="growth")
    (tmp_path / "run" / "run.json").unlink()
    with pytest.raises(InputError, match="no rows"):
        api.measure(tmp_path / "run" / "tracks.csv", experiment="germination")


def test_batch_counts_the_seeds_in_their_group(ungerminated, germinated, tmp_path):
    rows = [(dish[0], seed.x, seed.y) for dish in (ungerminated, germinated) for seed in SEEDS]
    pd.DataFrame(rows, columns=["recording", "x_px", "y_px"]).to_csv(tmp_path / "manifest.csv", index=False)
    settings = {"kind": "roots", "experiment": "germination", "interval": "1h", "mm_per_px": 0.1, "workers": 1}
    assert len(api.track_batch(tmp_path / "manifest.csv", out=tmp_path / "out", **settings).failures) == 0
    groups = api.compare_groups(data=tmp_path / "out").groups.dropna(subset="seed_count")
    assert groups[["seed_count", "germinated_count"]].to_numpy().tolist() == [[6, 1]]


def test_every_download_is_written(library, ungerminated, germinated, tmp_path):
    recording_id = add_dish(library, ungerminated, genotype="mutant")
    names = [export_format.name for export_format in list_recording_formats(library.get_recording(recording_id))]
    assert len(export_library_files(library, recording_id, names, tmp_path / "one", None)) == len(names)

    names = [export_format.name for export_format in list_selection_formats("roots")]
    other_id = add_dish(library, germinated, genotype="wild type")
    for ids, fractions in (([recording_id], [0]), ([recording_id, other_id], [0, 1 / 3])):
        selection = Selection(ids, "roots")
        assert len(export_library_files(library, selection, names, tmp_path / str(len(ids)), None)) == len(names)
        groups = SelectionExporter(library, selection).comparison.groups
        assert sorted(groups.fraction.dropna()) == pytest.approx(fractions, abs=1e-3)


def test_archive_round_trips(library, ungerminated, tmp_path):
    write_archive(library, [add_dish(library, ungerminated)], archive := io.BytesIO())
    (path := tmp_path / "recordings.zip").write_bytes(archive.getvalue())
    with closing(Library(tmp_path / "other")) as other_library:
        assert get_germinated(other_library, other_library.add_from_path(path).id) == [False] * 3


def test_missed_radicle_can_be_drawn(library, ungerminated, submit_edits):
    recording_id = add_dish(library, ungerminated)
    assert submit_edits(recording_id, AddRoot(3, ((160, 50), (160, 120)))) == []
    assert get_germinated(library, recording_id) == [False, True, False]
    assert submit_edits(recording_id, "undo") == []
    assert get_germinated(library, recording_id) == [False] * 3


def test_corrections_are_carried_to_and_from_an_empty_result(library, ungerminated, germinated, submit_edits):
    recording_id = add_dish(library, germinated)
    assert submit_edits(recording_id, Move(1, 3, 61, 171), AddRoot(3, ((160, 50), (160, 120)))) == []
    for dish, polarity, expected in ((ungerminated, "dark", False), (germinated, "bright", True)):
        recording = library.update_setup(recording_id, replace(SETUP, polarity=polarity))
        save_result(dish[1], get_result_path(recording, compute_tracking_key(recording.clip, recording.setup)))
        library.start_tracking(recording_id)
        assert get_germinated(library, recording_id) == [expected, True, False]
        assert len(build_review_queue_entries(library, [recording])) == 1


def test_curve_tracker_gives_an_empty_result(tmp_path):
    Image.new("L", (320, 240), 220).save(rig_path := tmp_path / "rig.png")
    directory = write_scans(tmp_path / "scans", (0,) * 10, gray_level=220)
    tracking = track_input(directory, replace(SETUP, reference="a" * 64), reference=rig_path)
    assert tracking.table.empty and not tracking.by_network


def test_missed_radicle_can_be_traced(library, ungerminated, germinated, submit_edits, wait_until):
    recording_id = add_dish(library, (germinated[0], ungerminated[1]))
    assert submit_edits(recording_id, TraceRoot(3, ((60, 50), (60, 170)))) == []
    library.start_workers(1)
    wait_until(lambda: not library.get_correction_job_status(recording_id))
    assert library.get_tracking(recording_id).table.length_px.tolist() == pytest.approx([60, 120], abs=8)
    assert library.get_analysis(recording_id).seeds.germination_h[0] == 2


@pytest.mark.parametrize("correction", [Remove(1), Trim(0, 1), Unusable(1, 2, 3), Unusable(None, 2, 3)])
def test_only_a_germination_assay_may_lose_its_last_root(library, germinated, submit_edits, correction, tmp_path):
    assert ADVICE in submit_edits(add_dish(library, germinated, experiment=None), correction)[0]
    assert submit_edits(recording_id := add_dish(library, germinated), correction) == []
    assert get_germinated(library, recording_id) == [False] * 3
    names = ["report.html", "roots.rsml", "workbook.xlsx"]
    assert len(export_library_files(library, recording_id, names, tmp_path / "out", None)) == len(names)
    assert ADVICE in submit_edits(recording_id, Trim(0, 0))[0]


def test_infer_experiment_counts_seeds_without_a_root(library, germinated):
    analysis = library.get_analysis(add_dish(library, germinated, experiment=None))
    assert analysis.seeds.germinated.tolist() == [True, False, False]
    assert infer_experiment(analysis) == "germination"
