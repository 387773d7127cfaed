"""Commands, options, exit statuses and environment variables of release 0.1.0."""

import dataclasses
import json
from importlib.metadata import entry_points

import click
import pytest

import plantweb
from plantweb.cli import main, plantweb_group
from plantweb.limits import get_limits
from plantweb.workers.threads import get_thread_limit

LIMIT_DEFAULTS = {
    "FILE_BYTES": 100 * 10**9,
    "PIXELS": 300 * 10**6,
    "VIDEO_PIXELS": 40 * 10**6,
    "FRAMES": 200_000,
    "ZIP_ENTRIES": 500_000,
    "ZIP_BYTES": 200 * 10**9,
    "TRACKS": 20_000,
    "CELLS": 100 * 10**6,
    "WORKBOOK_CELLS": 10 * 10**6,
    "STUDENT_BYTES": 10 * 10**9,
}


def walk_commands(command=plantweb_group, name="plantweb"):
    yield name, command
    for child_name, child in getattr(command, "commands", {}).items():
        yield from walk_commands(child, f"{name} {child_name}")


def describe_parameters(command):
    """Key options by spelling and arguments by position, since their Python names are private."""
    descriptions, argument_count = {}, 0
    for parameter in command.params:
        info = parameter.to_info_dict()
        description = {key: info[key] for key in ("required", "nargs", "multiple", "default")}
        if isinstance(parameter.type, click.Choice):
            description["choices"] = sorted(parameter.type.choices)
        if isinstance(parameter, click.Argument):
            argument_count += 1
            descriptions[f"argument {argument_count}"] = description
        else:
            description["is_flag"] = info["is_flag"]
            descriptions |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], description)
    return descriptions


def test_commands_keep_arguments_and_options(assert_compatible):
    assert_compatible("commands", "commands", {name: describe_parameters(each) for name, each in walk_commands()})


def test_released_commands_have_no_new_required_parameter(read_expected):
    commands = dict(walk_commands())
    for name, expected in read_expected("commands")["commands"].items():
        required = {key for key, value in describe_parameters(commands[name]).items() if value["required"]}
        assert required <= expected.keys(), name


def test_console_script_is_named_plantweb():
    assert entry_points(group="console_scripts", name="plantweb")


@pytest.mark.parametrize("option", ["-h", "--help"])
def test_every_command_prints_help(option, capsys):
    for name, _ in walk_commands():
        assert main([*name.split()[1:], option]) == 0
        assert f"Usage: {name}" in capsys.readouterr().out


def test_version_option_prints_version(capsys):
    assert main(["--version"]) == 0
    assert plantweb.__version__ in capsys.readouterr().out


@pytest.mark.parametrize(
    "command_line",
    [
        "no-such-command",
        "track apex missing.mp4 --out out",
        "track roots missing --out out",
        "measure missing.csv --out out",
        "batch missing.csv --out out",
        "evaluate missing.csv truth.csv",
        "import missing.zip --data out --no-such-option",
        "list --data out",
    ],
)
def test_bad_input_exits_with_status_2_and_writes_nothing(command_line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(command_line.split()) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_interrupted_batch_exits_with_status_130(tmp_path, monkeypatch):
    def raise_interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(plantweb_group.commands["batch"], "callback", raise_interrupt)
    assert main(["batch", str(tmp_path), "--out", str(tmp_path / "out")]) == 130


def test_track_apex_options_reach_run_settings(shoot_clip, tmp_path, assert_compatible):
    options = """--box 110,80,130,100@1 --base 120,190@1 --view top --mm-per-px 0.25 --interval 2min --trim 1-
        --name Left --genotype Col-0 --treatment dark --method unet --search-range 64 --threshold 0.5 --max-jump 40
        --max-spread 10 --no-model-update --suspicion 0.9 --calm 0.7 --update-limit 1 --colour-filter --every 2"""
    assert main(["track", "apex", str(shoot_clip[0]), "--out", str(tmp_path), *options.split()]) == 0
    assert_compatible("commands", "track apex settings", json.loads((tmp_path / "run.json").read_bytes())["settings"])


def test_library_commands_exit_with_status_0(library_directory, tmp_path, capsys):
    data = ["--data", str(library_directory)]
    assert main(["export", "Bean 1", "--file", "recording.zip", "--out", str(tmp_path), *data]) == 0
    assert main(["import", str(tmp_path / "Bean 1-recording.zip"), "--data", str(tmp_path / "imported")]) == 0
    assert main(["backup", str(tmp_path / "backup"), "--data", str(tmp_path / "imported")]) == 0
    capsys.readouterr()
    assert main(["list", "--data", str(tmp_path / "backup")]) == 0
    assert "Bean 1" in capsys.readouterr().out


@pytest.mark.parametrize(("suffix", "default"), LIMIT_DEFAULTS.items())
def test_limit_variable_overrides_its_default(suffix, default, monkeypatch):
    before = dataclasses.asdict(get_limits())
    monkeypatch.setenv(f"PLANTWEB_MAX_{suffix}", "7M")
    changes = {
        key: (before[key], value) for key, value in dataclasses.asdict(get_limits()).items() if value != before[key]
    }
    assert changes == {suffix.lower(): (default, 7_000_000)}


def test_threads_variable_caps_thread_count(monkeypatch):
    monkeypatch.setenv("PLANTWEB_THREADS", "3")
    assert get_thread_limit() == 3
