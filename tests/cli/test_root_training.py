"""The labels that `train --method roots` reads. Snapping and training are stubs, except in the last test."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import plantweb
from plantweb import pipeline
from plantweb.api import training as training_api
from plantweb.cli import main
from plantweb.corrections import Move
from plantweb.formats.csv_writer import serialize_csv
from plantweb.library.service import Library
from plantweb.networks.weights_file import read_weights, save_weights
from plantweb.pipeline.analyze import serialize_recording_rsml
from plantweb.roots import tracker
from plantweb.synthetic.roots.scene import RootScene
from plantweb.training.labeled_scans import select_scan_labels
from plantweb.training.roots import tracings, training

HOURS = np.array([0, 48, 96])
NAMES = ("2025-03-01.png", "2025-03-03.png", "2025-03-05.png")
RSML = """<rsml><scene><plant><root><geometry><polyline>{}</polyline></geometry></root></plant></scene></rsml>"""


def run_train_command(options):
    return main(f"train --method roots --out roots.pt {options}".split())


def write_rsml(path, points):
    Path(path).write_text(RSML.format("".join(f'<point x="{point.real}" y="{point.imag}"/>' for point in points)))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def calls(monkeypatch):
    """Write scans whose top row has the frame's index, and return the stubs' images by the function that got them."""
    Path("scans").mkdir()
    for frame, name in enumerate(NAMES):
        image = np.full((1400, 1000), 200, np.uint8)
        image[0] = frame
        Image.fromarray(image).save(Path("scans", name))
    calls = {}

    def create_stub(name):
        def train_network(output_path, tracings, **options):
            calls[name] = list(tracings)
            output_path.write_bytes(b"weights")

        return train_network

    monkeypatch.setattr(tracings, "snap_tracing", lambda *arguments: arguments)
    monkeypatch.setattr(training, "fine_tune_root_network", create_stub("fine-tuning"))
    monkeypatch.setattr(training, "train_root_network", create_stub("from scratch"))
    return calls


def describe_images(images):
    """Return each image's top left value, its roots' `is_main` and its `is_complete`."""
    return [(image[0, 0, 0], [is_main for _, is_main in roots], is_complete) for image, roots, is_complete in images]


def test_run_gives_reliable_roots_of_upright_cropped_scans(calls, build_root_tracking, monkeypatch):
    tracking = replace(build_root_tracking(HOURS)[0], turned=(1,))
    tracking.table.loc[tracking.table.track == 5, "status"] = "doubtful"
    monkeypatch.setattr(tracker, "run_root_tracker", lambda frames, **options: tracking)
    plantweb.track_roots("scans", crop=(400, 0, 900, 1400), out="run")
    assert run_train_command("--clip scans run") == 0
    assert describe_images(images := calls["fine-tuning"]) == [
        (0, [True], True),
        (200, [True, True, False], True),
        (2, [True, True, False, False], False),
    ]
    assert images[0][0].shape == (1400, 500, 3) and images[0][1][0][0][0] == 100 + 100j


def test_downloaded_tables_and_exported_rsml_are_labels(calls, build_root_tracking, capsys):
    tracking, clip, setup = build_root_tracking(HOURS)
    analysis = pipeline.analyse(tracking, clip, setup)
    Path("Maize-tracks.csv").write_bytes(serialize_csv(analysis.tracks))
    assert run_train_command("--clip scans Maize-tracks.csv") == 2 and "Maize-curves.csv" in capsys.readouterr().err
    Path("Maize-curves.csv").write_bytes(serialize_csv(analysis.curves))
    Path("Maize.rsml").write_bytes(serialize_recording_rsml(analysis, replace(clip, names=NAMES), setup))
    assert run_train_command("--clip scans Maize-tracks.csv --clip scans Maize.rsml") == 0
    assert [value for value, *_ in describe_images(calls["fine-tuning"])] == [0, 1, 2, 2]


def test_tracings_are_matched_by_name_and_merged(calls):
    Image.new("L", (300, 200), 7).save("scans/other.png")
    for name in ("2025-03-03_plant1", "2025-03-03_plant2", "other"):
        write_rsml(f"scans/{name}.rsml", [50 + 20j, 50 + 150j])
    assert run_train_command("--tracings scans --partial-tracings --from-scratch") == 0
    assert describe_images(calls["from scratch"]) == [(1, [True, True], False), (7, [True], False)]


def test_training_without_labels_starts_from_scratch(calls):
    assert run_train_command("") == 0 and calls == {"from scratch": []}


def test_library_recording_gives_its_corrected_roots(calls, build_root_tracking):
    tracking, _, setup = build_root_tracking(HOURS)
    library = Library(Path("library"))
    library.add_with_result(Path("scans"), replace(setup, name="Maize"), tracking, [Move(1, 2, 510, 1300)], copy=False)
    library.close()
    with pytest.raises(plantweb.InputError, match="'Maize' shows roots"):
        plantweb.train("shoots.pt", recordings="Maize", data="library")
    assert run_train_command("--recording Maize --data library") == 0
    assert calls["fine-tuning"][-1][1][0][0][-1] == 510 + 1300j


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--clip scans plant.rsml", "plant.rsml is named after no image"),
        ("--clip scans 2025-03-01.rsml", "does not fit the 1000 x 1400 px image"),
        ("--tracings scans", "holds no RSML file"),
        ("--tracings nowhere", "is not a folder"),
        ("--clip scans plant.rsml --weights plant.rsml --from-scratch", "either --weights or --from-scratch"),
        ("--data scans", "name those to learn from"),
        ("--tracings scans --method default", "are for the method roots"),
    ],
)
def test_invalid_labels_are_rejected_before_training(calls, capsys, options, cause):
    write_rsml("plant.rsml", [50 + 20j, 50 + 150j])
    write_rsml("2025-03-01.rsml", [50 + 20j, 50 + 9000j])
    assert run_train_command(options) == 2 and cause in capsys.readouterr().err
    assert not calls and not Path("roots.pt").exists()


def test_select_scan_labels_takes_corrected_scans_and_spreads_the_rest(build_root_tracking):
    tracking = build_root_tracking(np.arange(100.0))[0]
    tracking.table.loc[tracking.table.frame == 37, "status"] = "manual"
    frames = [labels.frame for labels in select_scan_labels(tracking.table, tracking.curves, ())]
    assert len(frames) == 8 and {0, 37, 99} <= set(frames)


def test_fine_tuning_starts_from_given_weights(monkeypatch):
    Image.new("L", (300, 200), 200).save("plant.png")
    write_rsml("plant.rsml", [50 + 20j, 50 + 150j])
    network = training.initialize_root_network()
    network.get_parameter("head.bias").data[:] = 7
    save_weights(network, Path("initial.pt"))
    monkeypatch.setattr(tracings, "snap_tracing", lambda *arguments: arguments)
    monkeypatch.setattr(training, "fit_root_network", lambda *arguments: None)
    assert run_train_command("--clip plant.png plant.rsml --weights initial.pt") == 0
    assert (read_weights(Path("roots.pt"), "roots")["head.bias"] == 7).all()


def test_fine_tuned_weights_track_roots(monkeypatch):
    scene = RootScene(seeds=(260 + 150j,), size=(520, 700))
    Image.fromarray(scene.render_scan(8)).save("plant.png")
    write_rsml("plant.rsml", scene.roots[0].get_centerline_at(8))
    monkeypatch.setattr(training_api, "MIN_TRAINING_STEPS", 2)
    assert run_train_command("--clip plant.png plant.rsml --partial-tracings --steps 2") == 0
    assert main(["track", "roots", "plant.png", "--weights", "roots.pt", "--out", "run"]) == 0
    assert "weights were the user" in Path("run/report.html").read_text()
