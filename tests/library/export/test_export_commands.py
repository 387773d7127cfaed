import pandas as pd
import pytest

import plantweb
from plantweb.cli import main
from plantweb.library.export.formats import sanitize_file_stem


@pytest.fixture
def run_command(sample, capsys):
    def run(*arguments, data=sample.library.root):
        status = main([*map(str, arguments), "--data", str(data)])
        output = capsys.readouterr()
        assert all(line.isprintable() for line in (output.out + output.err).split("\n"))
        return status, output.out + output.err

    return run


def test_listed_recording_can_be_exported_and_imported(sample, run_command, tmp_path):
    _, *lines = run_command("list")[1].splitlines()
    (line,) = (line for line in lines if "approved" in line)
    assert len(lines) == 3 and "=1+1 <img src=x>" in line
    assert run_command("export", line.split()[0], "--file", "recording.zip", "--out", tmp_path / "out")[0] == 0
    (path,) = (tmp_path / "out").iterdir()
    status, output = run_command("import", path, data=tmp_path / "other")
    assert status == 0 and "approved" in output
    imported = plantweb.load(sample.texts.recording, data=tmp_path / "other")
    pd.testing.assert_frame_equal(imported.summary, sample.library.get_analysis(sample.first_id).summary)


def test_exported_comparison_matches_the_api(sample, run_command, tmp_path):
    assert run_command("export", "--all", "--out", tmp_path)[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["shoots-comparison.html", "shoots-comparison.xlsx"]
    sheets, comparison = (
        pd.read_excel(tmp_path / "shoots-comparison.xlsx", None),
        plantweb.compare_groups(data=sample.library.root),
    )
    swings = comparison.groups.query("metric == 'swing_mm'").set_index("group")["median"]
    assert swings.to_dict() == pytest.approx({"Col-0": 11, sample.texts.genotype: 22}, rel=0.03)
    assert sheets["groups"]["median"].tolist() == pytest.approx(comparison.groups["median"].tolist(), nan_ok=True)
    assert sheets["left_out"].recording_id.tolist() == [sample.ids[2]]


def test_empty_comparison_reports_the_exclusion_reason(root_sample, tmp_path):
    library, id = root_sample
    library.submit_review(id, "returned", "Check the tips.", "Ada", library.get_revision(id))
    report, workbook = plantweb.export([id], out=tmp_path / "files", data=library.root)
    assert "No plant in this selection can be compared." in report.read_text(encoding="utf-8")
    assert pd.read_excel(workbook, "left_out").reason.str.contains("returned", case=False).tolist() == [True]


def test_comparison_reports_missing_scale(sample, tmp_path):
    _, workbook = plantweb.export([sample.ids[2]], out=tmp_path, data=sample.library.root)
    assert pd.read_excel(workbook, "left_out").reason.str.contains("no scale").tolist() == [True]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "or --all"),
        (["Pot"], "2 recordings are called"),
        (["\x1b[31m"], "No recording is called"),
        (["--all", "--kind", "roots"], "no recordings of roots"),
        (["--all", "--file", "tracks.csv", "--file", "../x.csv"], "choose from comparison.html"),
        (["--all", "--file", "tests.csv", "--file", "tracks.csv", "--genotype", "x"], "fewer filters"),
    ],
)
def test_invalid_export_names_the_cause_and_writes_nothing(run_command, tmp_path, arguments, cause):
    status, output = run_command("export", *arguments, "--out", tmp_path)
    assert status == 2 and cause in output
    assert not list(tmp_path.iterdir())


def test_commands_overwrite_no_file_and_create_no_library(run_command, tmp_path):
    (path := tmp_path / "shoots-summary.csv").write_text("mine")
    assert "exists already" in run_command("export", "--all", "--file", "summary.csv", "--out", tmp_path)[1]
    assert "cannot be written" in run_command("export", "--all", "--file", "summary.csv", "--out", path)[1]
    assert "There is no library" in run_command("list", data=tmp_path / "typo")[1]
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("Bean 1", "Bean 1"),
        ("../../.bashrc", "_.._.bashrc"),
        ('a"\r\nSet-Cookie: b', "a_ Set-Cookie_ b"),
        ("-rf \u202efdp.exe", "rf fdp.exe"),
        ("豆" * 300, "豆" * 40),
        (" . ", "recording"),
    ],
)
def test_sanitize_file_stem_returns_a_safe_name(name, stem):
    assert sanitize_file_stem(name) == stem
