from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import plantweb
from plantweb.corrections import Label
from plantweb.library.export.exporter import export_library_files
from plantweb.library.export.selection import Selection
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.model.findings import Finding
from plantweb.model.tracks import Point
from plantweb.pipeline.analyze import analyse
from plantweb.pipeline.run_directory import write_run_directory


@pytest.fixture
def two_seeds(build_root_tracking):
    """The (tracking, clip, setup) of one root system with diameters, and of a second seed without a root."""
    tracking, clip, setup = build_root_tracking(np.arange(0, 101, 25.0))
    sources = (*tracking.sources, Point(800, 100))
    return replace(tracking, table=tracking.table.assign(diameter_px=4.0), sources=sources), clip, setup


def test_ungerminated_seed_is_labeled_and_exported(two_seeds, tmp_path):
    tracking, clip, setup = two_seeds
    (scans := tmp_path / "scans").mkdir()
    for frame in range(clip.frames):
        Image.new("L", (clip.width, clip.height), 40).save(scans / f"{frame}.jpg")
    with closing(Library(tmp_path / "library")) as library:
        recording_id = library.add_with_result(scans, setup, tracking, copy=True, clip=clip).id
        assert not library.submit_edits(recording_id, "client", [Edit(1, Label(2, genotype="abi"))], "Ann").errors
        assert library.get_labels(recording_id).genotype.tolist() == ["", "abi"]
        names = ["seeds.csv", "workbook.xlsx", "report.html"]
        own_paths = export_library_files(library, recording_id, names, tmp_path / "own")
        selection = Selection([recording_id], "roots")
        pooled_paths = export_library_files(library, selection, names[:2], tmp_path / "pooled")
    assert pd.read_csv(pooled_paths[0]).genotype.fillna("").tolist() == ["", "abi"]
    assert pd.read_csv(own_paths[0]).germinated.tolist() == [True, False]
    sheets = pd.read_excel(own_paths[1], None)
    assert [len(sheets[name]) for name in ("seeds", "diameter_classes", "depth_bands")] == [2, 7, 12]


def test_ungerminated_seed_survives_measuring_a_run_again(two_seeds, tmp_path):
    analysis = analyse(*two_seeds)
    run_metadata = {"input": "plate", "labels": analysis.labels.to_dict("records")}
    write_run_directory(tmp_path, analysis, b"", two_seeds[2], run_metadata)
    assert plantweb.measure(tmp_path / "tracks.csv").seeds.equals(analysis.seeds)


def test_warning_on_total_length_empties_volume_and_distributions(two_seeds):
    tracking, clip, setup = two_seeds
    finding = Finding("input", "Unknown.", frame_ranges=((4, 4),), quantities=("total_length",))
    analysis = analyse(replace(tracking, findings=(finding,)), clip, setup)
    assert analysis.plants.volume_mm3.isna().tolist() == [False] * 4 + [True]
    assert analysis.diameter_classes.empty and analysis.depth_bands.empty
