import io

import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb.cli import main
from plantweb.errors import InputError
from plantweb.formats.plant_tracer.writer import build_plant_tracer_worksheet, serialize_plant_tracer_csv
from plantweb.model.analysis import attach_labels

RULER_HEADERS = "Ruler 0mm x (px),Ruler 0mm y (px),Ruler 10mm x (px),Ruler 10mm y (px)"
# At 0.25 mm/px, the apex goes from 30 mm right of its pivot to 40 mm above it, by way of x = 8 mm.
VALID_CSV = (
    f"frame_number,Apex x (mm),Apex y (mm),Inflection Point x (mm),Inflection Point y (mm),{RULER_HEADERS}\n"
    "0,40.5,20,10.5,20,400,100,400,140\n"
    "1,30.25,35,10.5,20,400,100,400,140\n"
    "2,8,50,10.5,20,400,100,400,140\n"
    "3,,,10.5,20,400,100,400,140\n"
    "4,10.5,60,10.5,20,400,100,400,140\n"
)


@pytest.fixture
def measure_csv(tmp_path):
    def measure_text(text, **options):
        (tmp_path / "export.csv").write_bytes(text.encode())
        return plantweb.measure(tmp_path / "export.csv", **options)

    return measure_text


def get_positions_mm(analysis):
    return analysis.tracks[["x_mm", "y_mm"]].fillna(-1).to_numpy().tolist()


EXPECTED_POSITIONS_MM = [[40.5, 20], [30.25, 35], [8, 50], [-1, -1], [10.5, 60]]


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "My bean\n\n" + VALID_CSV.upper() + ",,\n",
        VALID_CSV.replace(" (mm)", "_mm").replace(" (px)", "_px").replace(" ", "_"),
        VALID_CSV.replace("(px)\n", "(px),frame_height_px,trackpoint_origin\n").replace(
            "140\n", "140,240,bottom-left\n"
        ),
    ],
)
def test_reader_preserves_millimeters_and_y_up_of_current_export(measure_csv, text):
    analysis = measure_csv(text)
    assert get_positions_mm(analysis) == EXPECTED_POSITIONS_MM
    assert analysis.units.mm_per_px == 0.25 and not analysis.units.has_times
    assert analysis.labels["name"].str.title().tolist() == ["Apex"]
    assert analysis.summary.rise_rate_mm_frame[0] > 0
    assert analysis.tracks[["base_x_px", "base_y_px"]].iloc[0].tolist() == [42, 479 - 80]


def test_worksheet_matches_known_values(measure_csv):
    sheet = build_plant_tracer_worksheet(measure_csv(VALID_CSV, interval="2min"))
    assert sheet.value.tolist() == [32.5, 32.5 / 4, 50, 50 / 8, 90]
    assert sheet.unit.tolist() == ["mm", "mm/min", "mm", "mm/min", "deg"]


def make_legacy_csv(frame_count=30, end_card_frames=0, slipped_frames=0):
    """Return an export without units, of a tip that rises 2 px per frame and a ruler of 0.25 mm/px."""
    rows = [
        (frame, 300, 400 - 2 * frame, 100, 200, 180 + 90 * (frame >= frame_count - slipped_frames), 200)
        for frame in range(frame_count)
    ]
    rows += [(frame_count + frame, 340, 420, 20, 200, 290, 250) for frame in range(end_card_frames)]
    header = "frame_number,apex x,apex y,ruler 0 mm x,ruler 0 mm y,ruler 20 mm x,ruler 20 mm y\n"
    return header + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "text", [make_legacy_csv(), make_legacy_csv(end_card_frames=10), make_legacy_csv(slipped_frames=10)]
)
def test_reader_uses_y_down_for_legacy_export_and_drops_only_end_card(measure_csv, text):
    row = measure_csv(text, duration="29h").summary.iloc[0]
    assert (row.frames_used, row.rise_rate_mm_h) == (30, pytest.approx(0.5))


@pytest.mark.parametrize("tip_moves", [True, False], ids=["a knock to the camera", "a knock to the ruler"])
def test_reader_does_not_attribute_jolt_to_plant(measure_csv, tip_moves):
    table = pd.read_csv(io.StringIO(make_legacy_csv()))
    table.loc[12:, ["ruler 0 mm x", "ruler 20 mm x", *["apex x"] * tip_moves]] += 15
    tracks = measure_csv(table.to_csv(index=False)).tracks
    assert tracks.x_px.iloc[-1] == 300 + 15 * tip_moves
    assert set(tracks.steady_x_px) == {300}


def test_reader_detects_end_card_without_ruler():
    table = pd.read_csv(io.StringIO(make_legacy_csv(end_card_frames=10))).iloc[:, :3]
    row = plantweb.measure(table, duration="29h").summary.iloc[0]
    assert (row.frames_used, row.rise_rate_px_h) == (30, pytest.approx(2))
    table.loc[30:, "apex y"] -= 2 * np.arange(10)  # the tip keeps moving, so this is not a still image
    assert len(plantweb.measure(table).tracks) == 40


def test_trimmed_export_accepts_interval_and_rejects_duration(tmp_path):
    table = pd.read_csv(io.StringIO(make_legacy_csv()))
    assert "one frame every 1 h" in plantweb.measure(table, duration="29h").remarks[-1]
    assert plantweb.measure(table[10:], interval="1h", out=tmp_path).summary.rise_rate_mm_h[0] == pytest.approx(0.5)
    for trimmed in (table[10:], tmp_path / "tracks.csv"):
        with pytest.raises(InputError, match="begins at frame 10"):
            plantweb.measure(trimmed, duration="19h")


def test_workbook_with_deleted_last_rows_rejects_duration(tmp_path):
    def measure_rows(row_count, **options):
        with pd.ExcelWriter(tmp_path / "export.xlsx") as workbook:
            pd.read_csv(io.StringIO(VALID_CSV))[:row_count].to_excel(workbook, sheet_name="Trackpoints", index=False)
            metadata = pd.DataFrame({"Field": ["trim_end_frame"], "Value": [4]})
            metadata.to_excel(workbook, sheet_name="Metadata", index=False)
        return plantweb.measure(tmp_path / "export.xlsx", **options)

    assert measure_rows(5, duration="4h").tracks.time_s[1] == measure_rows(3, interval="1h").tracks.time_s[1] == 3600
    with pytest.raises(InputError, match="ends at frame 2 but was exported up to frame 4"):
        measure_rows(3, duration="4h")


def test_base_argument_is_rejected_only_where_it_depends_on_frame_height(measure_csv):
    with pytest.raises(InputError, match=r"base 42,279 has y down.*marker named Base"):
        measure_csv(VALID_CSV, bases=[(42, 279)])
    assert build_plant_tracer_worksheet(measure_csv(VALID_CSV, bases=[None])).value.iloc[-1] == 90
    # The legacy export has y down: the tip rises from 58 px left of this base to 58 px above that position.
    assert build_plant_tracer_worksheet(measure_csv(make_legacy_csv(), bases=[(358, 400)])).value.iloc[-1] == 45


def test_top_view_round_trips_through_both_table_formats(measure_csv):
    orbit = 300 + 200j + 40 * np.exp(2j * np.pi * np.arange(60) / 20)
    table = pd.DataFrame({"track": 1, "frame": range(60), "x_px": orbit.real, "y_px": orbit.imag})
    original = plantweb.measure(table, bases=[(300, 400)], view="top")
    for reimported in (
        plantweb.measure(original.tracks),
        measure_csv(serialize_plant_tracer_csv(original, 480).decode()),
    ):
        row = reimported.summary.iloc[0]
        assert row.direction == "clockwise" and np.isnan(row.circumnutation_angle_deg)
    assert plantweb.measure(original.tracks, view="side").view == "side"
    for views, message in ((["top"] * 59 + ["Side"], "Row 59 has another view"), ("front", "neither side nor top")):
        with pytest.raises(InputError, match=message):
            plantweb.measure(table.assign(view=views))


def test_reader_ignores_ruler_at_default_position(measure_csv):
    header = f"frame_number,Apex x (px),Apex y (px),{RULER_HEADERS}\n"
    assert measure_csv(header + "0,9,9,50,380,50,330\n").units.mm_per_px is None
    assert measure_csv(header + "0,9,9,70,380,70,330\n").units.mm_per_px == 0.2


def test_explicit_scale_overrides_ruler_and_requires_ruler_markers(measure_csv):
    assert get_positions_mm(measure_csv(VALID_CSV, mm_per_px=0.5))[0] == [81, 40]
    without_ruler = "".join(",".join(line.split(",")[:5]) + "\n" for line in VALID_CSV.splitlines())
    assert get_positions_mm(measure_csv(without_ruler)) == EXPECTED_POSITIONS_MM
    with pytest.raises(InputError, match="no ruler"):
        measure_csv(without_ruler, mm_per_px=0.5)


def test_base_markers_match_by_name_then_distance():
    markers = {"Apex 1": 100, "Apex 2": 200, "Basel": 300, "Base2": 101, "Base 1": 201, "Pivot": 290, "Ruler": 5}
    columns = {f"{name} {axis}": [x, x] for name, x in markers.items() for axis in "xy"}
    analysis = plantweb.measure(pd.DataFrame({"frame_number": [0, 1], **columns}))
    assert analysis.labels["name"].tolist() == ["Apex 1", "Apex 2", "Basel"]
    assert analysis.tracks.groupby("track").base_x_px.first().tolist() == [201, 101, 290]


@pytest.mark.parametrize(("fpm", "last_s"), [(None, -1), ("0.5", 480), (2, 120)])
def test_reader_takes_workbook_interval_from_fpm_not_fps(tmp_path, fpm, last_s):
    sheets = {
        "Chart Data": pd.DataFrame({"frame_number": [0], "Apex X Position (mm)": [0]}),
        "Trackpoints": pd.read_csv(io.StringIO(VALID_CSV)),
        "Metadata": pd.DataFrame({"Field": ["frame_height_px", "fps", "fpm"], "Value": [120, 30, fpm]}),
    }
    with pd.ExcelWriter(tmp_path / "export.xlsx") as workbook:
        for name, sheet in sheets.items():
            sheet.to_excel(workbook, sheet_name=name, index=False)
    analysis = plantweb.measure(tmp_path / "export.xlsx")
    assert get_positions_mm(analysis) == EXPECTED_POSITIONS_MM
    assert analysis.tracks.time_s.fillna(-1).iloc[-1] == last_s
    assert plantweb.measure(tmp_path / "export.xlsx", interval="1min").tracks.time_s.iloc[-1] == 240


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV.replace("Apex", "Base"), "only markers"),
        (VALID_CSV.replace("Apex y (mm)", "remark"), "Apex has only a column for x"),
        (VALID_CSV.replace("(mm)", "(cm)"), "same unit"),
        (VALID_CSV.replace("Apex x (mm),Apex y (mm)", "Apex x,Apex y"), "Apex has no unit"),
        (VALID_CSV.replace("Inflection Point", "Apex"), "two columns"),
        (VALID_CSV.replace("30.25", "thirty"), r"Line 3 has 'thirty' under Apex x \(mm\)"),
        (VALID_CSV.replace("30.25", ""), "Line 3 has only one"),
        (VALID_CSV.replace("\n4,", "\n2,"), "Line 6 repeats"),
        (VALID_CSV.replace("\n4,", "\n400000000,"), "400,000,001 frames"),
        (VALID_CSV.replace("30.25", "302500"), "px apart"),
        (VALID_CSV.splitlines()[0], "no rows"),
        ("frame_number,Apex X Position (mm)\n0,0\n", "Trackpoints"),
    ],
)
def test_reader_rejects_invalid_export_with_reason(measure_csv, text, message):
    with pytest.raises(InputError, match=message):
        measure_csv(text)


@pytest.mark.parametrize("mm_per_px", [None, 0.0731])
def test_serialize_plant_tracer_csv_round_trips_with_unsafe_names(measure_csv, mm_per_px):
    frame = np.arange(5, 65)
    shoots = [
        pd.DataFrame(
            {"track": track, "frame": frame, "x_px": 300 * track + 40 * np.sin(frame / 3), "y_px": 900 - track * frame}
        )
        for track in (1, 2, 3)
    ]
    table = pd.concat(shoots).assign(status=lambda rows: np.where(rows.frame == 20, "interpolated", "tracked"))
    original = plantweb.measure(table, bases=[(900, 1000), None, (300, 1100)], mm_per_px=mm_per_px, interval="2min")
    original = attach_labels(original, {1: {"name": '=1+1;"ü",'}, 2: {"name": "pot base"}, 3: {"name": "N-"}})
    text = serialize_plant_tracer_csv(original, 1080).decode()
    assert text.startswith("\ufeffframe_number,'=1+1 ü x (")
    reimported = measure_csv(text, interval="2min")
    assert reimported.labels["name"].tolist() == ["=1+1 ü", "Shoot 2", "N-"]
    pd.testing.assert_frame_equal(reimported.summary.drop(columns="name"), original.summary.drop(columns="name"))
    assert build_plant_tracer_worksheet(reimported).value.equals(build_plant_tracer_worksheet(original).value)


def test_measure_command_prints_worksheet_and_writes_reproducible_tracks(tmp_path, capsys):
    (tmp_path / "export.csv").write_text(VALID_CSV)
    assert main(["measure", str(tmp_path / "export.csv"), "--out", str(tmp_path / "a")]) == 0
    output = capsys.readouterr().out
    assert "Plant Tracer's worksheet for Apex\n  Max amplitude          32.5 mm" in output
    plantweb.measure(tmp_path / "a" / "tracks.csv", out=tmp_path / "b")
    assert (tmp_path / "a" / "summary.csv").read_text() == (tmp_path / "b" / "summary.csv").read_text()
