"""Four uploads of two genotypes, through correction and approval, to a comparison that matches the API's."""

import re
from contextlib import closing

import cv2
import pandas as pd
import pytest
from playwright.sync_api import expect

import plantweb
from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.synthetic.roots.scene import RootScene
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

SWAY_DEG = {"Col-0": 24, "pgm": 8}
SCANS = {"Col-0": range(3, 24, 4), "pgm": range(3, 14, 2)}  # so the mutant grows half as fast
TREATMENT = "practical"


@pytest.fixture
def recording_ids(server_url, data_directory):
    """A dictionary for the test's recording IDs, which are deleted from the shared library afterwards."""
    yield (recording_ids := {})
    with closing(Library(data_directory)) as library:
        for recording_id in recording_ids.values():
            library.delete_recording(recording_id)


def label_and_track(desktop, genotype, interval):
    desktop.submit_text("One frame every", interval)
    desktop.expect_text(f"one frame every {interval}")
    desktop.submit_text("Genotype", genotype)
    desktop.submit_text("Treatment", TREATMENT)
    desktop.click_button("Track")
    desktop.expect_text("See the metrics")
    return re.search(r"recording=(\w+)", desktop.page.url)[1]


def upload_shoots(desktop, genotype, directory):
    sway_deg = SWAY_DEG[genotype]
    scene = ShootScene(
        [SyntheticPlant(x + 380j, length=190, sway_deg=sway_deg, period=30, seed=x + sway_deg) for x in (220, 470)]
    )
    write_video(video := directory / f"{genotype}.mp4", map(scene.render_frame, range(31)))
    desktop.upload_for_manual_marking(video)
    for shoot in range(2):
        desktop.click_image(scene.compute_tip(shoot, 0).real, scene.compute_tip(shoot, 0).imag)
    desktop.expect_text("2 tips marked")
    desktop.click_button("Ruler")
    desktop.click_image(40, 60)
    desktop.click_image(540, 60)
    desktop.submit_text("Distance in mm", "125")
    return label_and_track(desktop, genotype, "2 min")


def upload_roots(desktop, genotype, directory):
    scene = RootScene(seed=len(genotype))
    files = [directory / f"{genotype}-{scan:02}.jpg" for scan in SCANS[genotype]]
    for scan, file in zip(SCANS[genotype], files, strict=True):
        cv2.imwrite(str(file), scene.render_scan(scan))
    desktop.page.goto("/")
    desktop.page.get_by_text("Roots in scans").click()
    desktop.expect_text("Choose scans")
    desktop.set_upload_files(files)
    desktop.click_button("Keep these,")
    desktop.expect_text("2 plants marked")
    desktop.submit_text("Scanned at", "127")
    desktop.expect_text("the frame is 180 mm wide")
    return label_and_track(desktop, genotype, "12 h")


def test_downloaded_comparison_matches_api(desktop, recording_ids, data_directory, tmp_path):
    for kind, upload_recording in (("shoots", upload_shoots), ("roots", upload_roots)):
        for genotype in SWAY_DEG:
            recording_ids[kind, genotype] = upload_recording(desktop, genotype, tmp_path)

    def compare_recordings(kind, **filters):
        return plantweb.compare_groups(data=data_directory, kind=kind, treatments=[TREATMENT], **filters)

    before = {kind: compare_recordings(kind).plants for kind in ("shoots", "roots")}
    for (kind, genotype), recording_id in recording_ids.items():
        desktop.page.goto(f"/review?recording={recording_id}")
        desktop.expect_text("See the metrics")
        if genotype == "pgm":
            tracks = plantweb.load(recording_id, data=data_directory).tracks
            last_rows = tracks[tracks.frame == tracks.frame.max()]
            tip = last_rows.loc[last_rows.y_px.idxmax()]
            desktop.go_to_frame(tip.frame)
            if kind == "roots":
                expect(desktop.viewer).to_have_attribute("data-roots", re.compile(r"\d"))
            else:
                desktop.click_button("Move in one frame only")
            desktop.drag_on_image((tip.x_px, tip.y_px), (tip.x_px, tip.y_px + 50))
            desktop.expect_text("1 moved by hand")
        desktop.click_button("Approve")
        desktop.expect_text(re.compile("Approved by"))

    for kind, changed_column in (("shoots", "displacement_mm"), ("roots", "total_length_mm")):
        desktop.page.goto(f"/compare?kind={kind.capitalize()}&treatment={TREATMENT}&review=Approved")
        downloaded = pd.read_excel(desktop.download_file("comparison.xlsx"), sheet_name=None)
        expected = compare_recordings(kind, states=["approved"])
        assert sorted(expected.plants.genotype) == ["Col-0", "Col-0", "pgm", "pgm"]
        for sheet, table in (("comparison", expected.plants), ("groups", expected.groups), ("tests", expected.tests)):
            numeric_table = table.select_dtypes("number").reset_index(drop=True).astype(float)
            assert numeric_table.notna().any(axis=None)
            pd.testing.assert_frame_equal(
                downloaded[sheet][list(numeric_table)].astype(float), numeric_table, rtol=1e-5
            )
        assert downloaded["comparison"].genotype.tolist() == expected.plants.genotype.tolist()

        corrected = expected.plants[(expected.plants[changed_column] - before[kind][changed_column]).abs() > 1]
        assert corrected.genotype.tolist() == ["pgm"]
        medians = downloaded["comparison"].groupby("genotype")
        medians = medians["mean_speed_mm_h" if kind == "shoots" else "total_length_mm"].median()
        assert medians["Col-0"] > 1.3 * medians["pgm"]
